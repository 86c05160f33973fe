// The three convolutions are one trilinear form in x, w and y, so each one's adjoints are the other
// two. Max-pooling picks, and picking and spreading are each other's adjoints.

#include <algorithm>

#include "engine/autodiff/family_rules.h"
#include "engine/program/ops.h"
#include "engine/program/window.h"

namespace gradwire {
namespace {

bool IsConvolution(Op op) {
  return op == Op::kConv || op == Op::kConvInputAdjoint || op == Op::kConvWeightAdjoint;
}

Value WindowTangent(const Instruction& instruction, const Duals& operands, Value y) {
  Builder& builder = y.builder();
  const Values& in = operands.primals;
  const Values& t = operands.tangents;
  if (instruction.op == Op::kMaxPool) {
    return builder.Emit(Op::kMaxPoolPick, y.type(), {in[0], t[0]}, instruction.attributes);
  }
  const bool first = t[0] && IsConvolution(instruction.op);
  return AddTerms(first ? builder.Replay(instruction, {t[0], in[1]}) : Value(),
                  t[1] ? builder.Replay(instruction, {in[0], t[1]}) : Value());
}

Value WindowCotangent(const Instruction& instruction, ValueSpan in, size_t index,
                      const TensorType& type, Value ct) {
  const auto emit = [&](Op op, Value a, Value b) {
    return ct.builder().Emit(op, type, {a, b}, instruction.attributes);
  };
  const Value other = in[1 - index];
  switch (instruction.op) {
    case Op::kConv:
      return index == 0 ? emit(Op::kConvInputAdjoint, ct, other)
                        : emit(Op::kConvWeightAdjoint, other, ct);
    case Op::kConvInputAdjoint:
      return emit(index == 0 ? Op::kConv : Op::kConvWeightAdjoint, ct, other);
    case Op::kConvWeightAdjoint:
      return emit(index == 0 ? Op::kConvInputAdjoint : Op::kConv, other, ct);
    case Op::kMaxPoolPick:
      return emit(Op::kMaxPoolSpread, other, ct);
    default:
      return emit(Op::kMaxPoolPick, other, ct);
  }
}

Dims Grown(Dims shape, int64_t size) {
  shape.insert(shape.begin(), size);
  return shape;
}

// [size, ..., channels] as [..., size * channels]
Value JoinChannels(Value images) {
  Dims order = AllAxes(images);
  std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  Dims shape = RowType(images.type()).shape;
  shape.back() *= images.shape()[0];
  return Reshape(Transpose(images, order), shape);
}

Value SplitChannels(Value image, int64_t size) {
  Dims shape = image.shape();
  shape.back() /= size;
  shape.insert(shape.end() - 1, size);
  Dims order = AllAxes(image);
  order.insert(order.begin(), order.back());
  order.back() = image.rank();
  return Transpose(Reshape(image, shape), order);
}

// Where the weights differ from one member of the batch to the next, each has groups of its own.
Value AsGroups(const Instruction& instruction, ValueSpan in, int64_t size) {
  Builder& builder = in[0].builder();
  Window window = Window::Of(instruction);
  window.groups *= size;
  TensorType type = instruction.type;
  if (instruction.op == Op::kConvWeightAdjoint) {
    type.shape[0] *= size;
    return Reshape(builder.Emit(instruction.op, type, {JoinChannels(in[0]), JoinChannels(in[1])},
                                window.ToAttributes()),
                   Grown(instruction.type.shape, size));
  }
  Dims weights = RowType(in[1].type()).shape;
  weights[0] *= size;
  type.shape.back() *= size;
  const Value joined = builder.Emit(
      instruction.op, type, {JoinChannels(in[0]), Reshape(in[1], weights)}, window.ToAttributes());
  return builder.ok() ? SplitChannels(joined, size) : joined;
}

Value WindowBatch(const Instruction& instruction, ValueSpan in, absl::Span<const bool> batched,
                  int64_t size) {
  Builder& builder = in[0].builder();
  const Op op = instruction.op;
  const TensorType type{instruction.type.dtype, Grown(instruction.type.shape, size)};
  if (size == 0 || ((op == Op::kConv || op == Op::kConvInputAdjoint) && !batched[1])) {
    return builder.Emit(op, type, in, instruction.attributes);
  }
  Values whole;
  for (size_t i = 0; i < in.size(); ++i) {
    whole.push_back(batched[i] ? in[i] : BroadcastTo(in[i], Grown(in[i].shape(), size)));
  }
  return IsConvolution(op) && builder.ok() ? AsGroups(instruction, whole, size)
                                           : builder.Emit(op, type, whole, instruction.attributes);
}

}  // namespace

const FamilyRules& WindowRules() {
  static constexpr FamilyRules kRules{WindowTangent, WindowCotangent, WindowBatch};
  return kRules;
}

}  // namespace gradwire
