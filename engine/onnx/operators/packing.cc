// Pack and Unpack.
//
// Codes are the digits of groups, and groups lie end to end in a row of words. Both ways are
// changes of base, through pieces of as many bits as divide both a group and a word.
#include <bit>
#include <numeric>
#include <utility>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

// Numbers of `count` digits, the least significant first, along the last axis of int64 tensors.
class Digits {
 public:
  Digits(int64_t base, int64_t count) : base_(base), powers_{1} {
    while (std::ssize(powers_) < count) powers_.push_back(powers_.back() * base);
  }

  // Missing digits at the end are zeros.
  Value Join(Value digits) const {
    if (!digits.builder().ok()) return digits;
    const int64_t length = digits.shape().back();
    const Value zeros = Full(
        digits.builder(), {DType::kInt64, Ending(digits, {RoundUp(length, count()) - length})}, 0);
    const Value grouped =
        Reshape(Concat({digits, zeros}, -1), Ending(digits, {CeilDiv(length, count()), count()}));
    return Squeeze(Sum(grouped * Powers(digits.builder()), {-1}), {-1});
  }

  Value Split(Value numbers) const {
    if (!numbers.builder().ok()) return numbers;
    const int64_t length = numbers.shape().back();
    const Value shifted =
        Reshape(numbers, Ending(numbers, {length, 1})) / Powers(numbers.builder());
    return Reshape(Rem(shifted, static_cast<double>(base_)), Ending(numbers, {length * count()}));
  }

 private:
  // The shape of `x`, with `sizes` in place of its last axis.
  static Dims Ending(Value x, DimSpan sizes) {
    Dims shape(x.shape().begin(), x.shape().end() - 1);
    shape.insert(shape.end(), sizes.begin(), sizes.end());
    return shape;
  }
  int64_t count() const { return std::ssize(powers_); }
  Value Powers(Builder& builder) const {
    return builder.Constant(Tensor::Of<int64_t>({count()}, powers_));
  }

  int64_t base_;
  Dims powers_;
};

struct Packing {
  static Packing Read(NodeReader& node) {
    Packing packing = {.axis = node.Int("axis", -1)};
    if (const auto bits = node.Optional<int64_t>("bits")) {
      packing.radix = *bits >= 1 && *bits <= 8 ? 1 << *bits : 0;
    } else {
      packing.radix = node.Required<int64_t>("radix");
      packing.group = node.Required<int64_t>("group_size");
    }
    int64_t values = 1;
    bool valid = packing.radix >= 2 && packing.radix <= 256 && packing.group >= 1;
    for (int64_t digit = 0; digit < packing.group && valid; ++digit) {
      valid = !__builtin_mul_overflow(values, packing.radix, &values);
    }
    if (!valid) node.Invalid("a code must have 2 to 256 values, and a group 1 to 63 bits");
    packing.group_bits = std::bit_width<uint64_t>(static_cast<uint64_t>(values) - 1);
    return packing;
  }

  int64_t PieceBits(DType word) const { return std::gcd(group_bits, 8 * SizeOf(word)); }
  Digits CodesOfGroup() const { return {radix, group}; }
  Digits PiecesOf(int64_t bits, DType word) const {
    return {int64_t{1} << PieceBits(word), bits / PieceBits(word)};
  }

  // Swaps the packed axis with the last.
  Value Swap(Value x) const {
    const int position = NormalizeAxis(x.builder(), axis, x.rank());
    if (!x.builder().ok()) return x;
    Dims order = AllAxes(x);
    std::swap(order[position], order.back());
    return Transpose(x, order);
  }

  int64_t axis = -1;
  int64_t radix = 2;
  int64_t group = 1;
  int64_t group_bits = 1;
};

bool IsWord(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kUint32; }

Lowering ReadPack(NodeReader& node) {
  const Packing packing = Packing::Read(node);
  const DType word = DTypeFromNumber(node.Int("output_type", 2)).value_or(DType::kBool);
  if (!IsWord(word)) node.Invalid("attribute 'output_type' must be uint8 or uint32");
  return [=](const NodeInputs& in) {
    if (in[0].dtype() != DType::kUint8) return in.builder.Invalid("the codes must be uint8");
    const Value groups = packing.CodesOfGroup().Join(Cast(packing.Swap(in[0]), DType::kInt64));
    const Value pieces = packing.PiecesOf(packing.group_bits, word).Split(groups);
    return packing.Swap(Cast(packing.PiecesOf(8 * SizeOf(word), word).Join(pieces), word));
  };
}

Lowering ReadUnpack(NodeReader& node) {
  return [packing = Packing::Read(node)](const NodeInputs& in) {
    const DType word = in[0].dtype();
    if (!IsWord(word)) return in.builder.Invalid("the words must be uint8 or uint32");
    const Dims count = KnownList(in, 1);
    if (count.size() != 1) return in.builder.Invalid("'count' must be one integer");
    in.builder.Fail(CheckShape(count));
    const Value words = Cast(packing.Swap(in[0]), DType::kInt64);
    if (!in.builder.ok()) return words;
    const int64_t bits = CeilDiv(count[0], packing.group) * packing.group_bits;
    if (const int64_t needed = CeilDiv(bits, 8 * SizeOf(word)); needed != words.shape().back()) {
      return in.builder.Invalid(count[0], " codes take ", needed, " words, not ",
                                words.shape().back());
    }
    const Value pieces = packing.PiecesOf(8 * SizeOf(word), word).Split(words);
    const Value groups = packing.PiecesOf(packing.group_bits, word).Join(pieces);
    const Value codes = Slice(packing.CodesOfGroup().Split(groups), -1, 0, count[0]);
    return packing.Swap(Cast(codes, DType::kUint8));
  };
}

}  // namespace

std::vector<Operator> PackingOperators() {
  return {
      {.name = "Pack", .read = ReadPack},
      {.name = "Unpack", .read = ReadUnpack, .inputs = {2}, .known_inputs = {1}},
  };
}

}  // namespace gradwire
