// Operators that choose elements by their values. Where the data decides how many, one node counts
// them and a second takes that count as a known input.
#include <algorithm>
#include <optional>

#include "engine/onnx/expansion.h"
#include "engine/onnx/operators/attributes.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/cumulative.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/indexing.h"

namespace gradwire {
namespace {

Lowering ReadTopK(NodeReader& node) {
  const int64_t axis = node.Int("axis", -1);
  const bool largest = node.Flag("largest", true);
  node.Flag("sorted", true);
  std::optional<int64_t> k;
  if (node.IsStillAttribute("k", 1, 10)) k = node.Required<int64_t>("k");
  if (!k && !node.has_input(1)) node.Invalid("input 1 (K) is missing");
  return [=](const NodeInputs& in) -> Lowered {
    const int position = NormalizeAxis(in.builder, axis, in[0].rank());
    const Value indices = ArgSort(in[0], position, k ? *k : KnownInteger(in, 1), largest);
    if (!in.builder.ok()) return indices;
    return Values{GatherElements(in[0], indices, position), indices};
  };
}

Value Truths(Value x) { return Flattened(Cast(x, DType::kBool)); }

Value LowerCountNonZero(const NodeInputs& in) {
  return Sum(Cast(Truths(in[0]), DType::kInt64), {0});
}

// The row-major positions of the `count` elements that are not 0.
Value NonZeroPositions(Value x, int64_t count) { return ArgSort(Truths(x), 0, count, true); }

// (x, count)
Value LowerNonZero(const NodeInputs& in) {
  const Value x = in[0];
  const Value positions = NonZeroPositions(x, KnownInteger(in, 1));
  const auto column = [&](DimSpan numbers) {
    return in.builder.Constant(Tensor::Of<int64_t>({x.rank(), 1}, numbers));
  };
  return Rem(positions / column(StridesOf(x.shape())), column(x.shape()));
}

// (data, condition, count)
Lowering ReadCompress(NodeReader& node) {
  return [axis = node.Optional<int64_t>("axis")](const NodeInputs& in) {
    if (in[1].dtype() != DType::kBool || in[1].rank() != 1) {
      return in.builder.Invalid("the condition must be a list of bools, not ",
                                ToString(in[1].type()));
    }
    const Value positions = NonZeroPositions(in[1], KnownInteger(in, 2));
    return axis ? Gather(in[0], positions, *axis) : Gather(Flattened(in[0]), positions, 0);
  };
}

const Operator kCountNonZero = {
    .name = "CountNonZero", .read = Plain<LowerCountNonZero>, .fixed_inputs = {0}};
const Operator kCountedNonZero = {.name = "CountedNonZero",
                                  .read = Plain<LowerNonZero>,
                                  .inputs = {2},
                                  .known_inputs = {1},
                                  .fixed_inputs = {0}};
const Operator kCountedCompress = {
    .name = "CountedCompress", .read = ReadCompress, .inputs = {3}, .known_inputs = {2}};

// For an operator whose last input selects.
template <const Operator& kCounted>
absl::Status ExpandSelection(const OnnxNode& node, UniqueNames& names,
                             std::vector<OnnxNode>& nodes) {
  const std::string count = names.Fresh("nonzero:count");
  nodes.push_back({&kCountNonZero, node.opset, node.label, {node.inputs.back()}, {count}});
  nodes.emplace_back(node).op = &kCounted;
  nodes.back().inputs.push_back(count);
  return absl::OkStatus();
}

// For each element of a matrix, how many distinct ones in its row are smaller. All NaNs are one.
Value RanksInRows(Value x) {
  if (!x.builder().ok()) return x;
  const int64_t length = x.shape()[1];
  const Value order = ArgSort(x, 1, length, false);
  const Value sorted = GatherElements(x, order, 1);
  const Value current = Slice(sorted, 1, 1, length - 1);
  const Value previous = Slice(sorted, 1, 0, length - 1);
  const Value rises = Cast(Not(Or(Equal(current, previous), IsNaN(previous))), DType::kInt64);
  const Value ranks =
      Concat({Full(x.builder(), {DType::kInt64, {x.shape()[0], 1}}, 0), CumSum(rises, 1)}, 1);
  return GatherElements(ranks, ArgSort(order, 1, length, false), 1);
}

// The rank of each slice along `axis` among the distinct ones, in lexicographic order. Each pass
// merges the ranks at two neighbouring places of the slices into one.
Value RanksOfSlices(Value x, int axis) {
  const int64_t length = x.shape()[axis];
  if (x.size() == 0) return Full(x.builder(), {DType::kInt64, {length}}, 0);
  constexpr int64_t kMaxSlices = int64_t{1} << 31;  // A pair of ranks must fit one int64.
  if (length > kMaxSlices) return x.builder().Invalid(length, " slices are too many to compare");
  Dims order = AllAxes(x);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  int64_t places = x.size() / length;
  Value ranks = RanksInRows(Reshape(Transpose(x, order), {places, length}));
  for (; places > 1; places = CeilDiv(places, 2)) {
    const Value pairs = Slice(ranks, 0, 0, places / 2, 2) * static_cast<double>(length) +
                        Slice(ranks, 0, 1, places / 2, 2);
    ranks = Concat({RanksInRows(pairs), Slice(ranks, 0, places - 1, places % 2)}, 0);
  }
  return Flattened(ranks);
}

// x -> (ranks, count)
Lowering ReadUniqueRanks(NodeReader& node) {
  node.Flag("sorted", true);
  return [axis = node.Optional<int64_t>("axis")](const NodeInputs& in) -> Lowered {
    const Value x = axis ? in[0] : Flattened(in[0]);
    const int position = NormalizeAxis(in.builder, axis.value_or(0), x.rank());
    if (!in.builder.ok()) return x;
    const Value ranks = RanksOfSlices(x, position);
    return Values{ranks, Max(Reduce(Op::kReduceMax, ranks, {0}) + 1, 0.0)};
  };
}

// (x, ranks, count)
Lowering ReadUnique(NodeReader& node) {
  const bool sorted = node.Flag("sorted", true);
  return [sorted, axis = node.Optional<int64_t>("axis")](const NodeInputs& in) {
    const int64_t count = KnownInteger(in, 2);
    Value inverse = in[1];
    Value firsts = -ScatterMax(-Iota(in.builder, inverse.size()), inverse, count);
    if (!sorted) {
      const Value order = ArgSort(firsts, 0, count, false);
      firsts = Gather(firsts, order, 0);
      inverse = Gather(ArgSort(order, 0, count, false), inverse, 0);
    }
    return Values{Gather(axis ? in[0] : Flattened(in[0]), firsts, axis.value_or(0)), firsts,
                  inverse, ScatterAdd(Full(in.builder, inverse.type(), 1), inverse, 0, count)};
  };
}

const Operator kUniqueRanks = {.name = "UniqueRanks", .read = ReadUniqueRanks, .outputs = {2}};
const Operator kRankedUnique = {.name = "RankedUnique",
                                .read = ReadUnique,
                                .inputs = {3},
                                .outputs = {1, 4},
                                .known_inputs = {2}};

absl::Status ExpandUnique(const OnnxNode& node, UniqueNames& names, std::vector<OnnxNode>& nodes) {
  const Strings found = {names.Fresh("unique:ranks"), names.Fresh("unique:count")};
  nodes.emplace_back(node).op = &kUniqueRanks;
  nodes.back().outputs = found;
  nodes.emplace_back(node).op = &kRankedUnique;
  nodes.back().inputs = {node.inputs[0], found[0], found[1]};
  return absl::OkStatus();
}

}  // namespace

std::vector<Operator> OrderingOperators() {
  return {
      {.name = "Compress", .inputs = {2}, .expand = ExpandSelection<kCountedCompress>},
      {.name = "NonZero", .expand = ExpandSelection<kCountedNonZero>},
      {.name = "TopK",
       .read = ReadTopK,
       .inputs = {1, 2},
       .outputs = {1, 2},
       .known_inputs = {1},
       .note = "Always sorted. NaN is the largest number."},
      {.name = "Unique",
       .outputs = {1, 4},
       .expand = ExpandUnique,
       .note = "The gradient goes to each value's first place. All NaNs count as one."},
  };
}

}  // namespace gradwire
