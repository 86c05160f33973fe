// Operators that reduce axes.
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/indexing.h"

namespace gradwire {
namespace {

// `kReduce` keeps the reduced axes, and the axes are an input from opset `kAxesInputSince`.
template <Value (*kReduce)(Value, DimSpan), int kAxesInputSince = 18>
Lowering ReadReduction(NodeReader& node) {
  const ListOperand listed = node.List("axes", 1, kAxesInputSince);
  const bool keeps_axes = node.Flag("keepdims", true);
  const bool empty_means_none =
      node.opset() >= kAxesInputSince && node.Flag("noop_with_empty_axes", false);
  return [=](const NodeInputs& in) {
    Dims axes = listed(in);
    if (axes.empty() && !empty_means_none) axes = AllAxes(in[0]);
    const Value reduced = kReduce(in[0], axes);
    return keeps_axes ? reduced : Squeeze(reduced, axes);
  };
}

template <Op kOp>
Value Extreme(Value x, DimSpan axes) {
  // The extremes of no bools are false and true, as those of no uint8s are 0 and 255.
  const DType ordered = x.dtype() == DType::kBool ? DType::kUint8 : x.dtype();
  return Cast(Reduce(kOp, Cast(x, ordered), axes), x.dtype());
}

Value SumSquare(Value x, DimSpan axes) { return Sum(x * x, axes); }
Value L1(Value x, DimSpan axes) { return Sum(Abs(x), axes); }
Value LogSum(Value x, DimSpan axes) { return Log(Sum(x, axes)); }
Value L2(Value x, DimSpan axes) { return Sqrt(SumSquare(x, axes)); }

// Multiplies one half by the other until one element is left. With no division in it, every
// derivative is right at zeros.
Value ProductAlong(Value x, int axis) {
  TensorType type = x.type();
  type.shape[axis] = 1;
  Value product = Full(x.builder(), type, 1);
  for (int64_t size = x.shape()[axis]; size > 0; size /= 2) {
    if (size % 2 == 1) product = product * Slice(x, axis, size - 1, 1);
    x = Slice(x, axis, 0, size / 2) * Slice(x, axis, size / 2, size / 2);
  }
  return product;
}

Value Prod(Value x, DimSpan axes) {
  const std::vector<bool> reduced = AxisMask(x.builder(), axes, x.rank());
  Value product = WithWidestRange(x);
  for (int axis = 0; axis < x.rank() && x.builder().ok(); ++axis) {
    if (reduced[axis]) product = ProductAlong(product, axis);
  }
  return Cast(product, x.dtype());
}

Value LogSumExp(Value x, DimSpan axes) {
  const Value top = Reduce(Op::kReduceMax, x, axes);
  // Subtracting an infinite maximum from itself would give NaN.
  const Value shift = Select(Less(Abs(top), kInfinity), top, ScalarLike(top, 0));
  return Log(Sum(Exp(x - shift), axes)) + shift;
}

// Integers are reduced in float64, and the result is truncated.
template <Value (*kReduce)(Value, DimSpan)>
Value InFloats(Value x, DimSpan axes) {
  return Cast(kReduce(IsInteger(x.dtype()) ? Cast(x, DType::kFloat64) : x, axes), x.dtype());
}

// Reduces the axes along which a tensor of the given shape would be broadcast to the input's.
template <Value (*kReduce)(Value, DimSpan)>
Value LowerToShape(const NodeInputs& in) {
  const Value x = in[0];
  const Dims shape = KnownList(in, 1);
  if (BroadcastShapes(shape, x.shape()) != x.shape()) {
    return in.builder.Invalid("shape ", ToString(shape), " does not broadcast to that of input 0");
  }
  Dims padded(x.rank() - shape.size(), 1);
  padded.insert(padded.end(), shape.begin(), shape.end());
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (padded[axis] == 1) axes.push_back(axis);
  }
  return Reshape(kReduce(x, axes), shape);
}

Value ArgMin(Value x, int64_t axis) { return ArgMax(OrderReversed(x), axis); }

template <Value (*kFindFirst)(Value, int64_t)>
Lowering ReadArgExtreme(NodeReader& node) {
  const int64_t axis = node.Int("axis", 0);
  const bool keeps_axis = node.Flag("keepdims", true);
  const bool picks_last = node.Flag("select_last_index", false);
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    Value index = kFindFirst(x, axis);
    if (picks_last && in.builder.ok()) {
      const int position = NormalizeAxis(in.builder, axis, x.rank());
      index =
          static_cast<double>(x.shape()[position] - 1) - kFindFirst(Reversed(x, position), axis);
    }
    return keeps_axis ? index : Squeeze(index, {axis});
  };
}

Operator ReductionOperator(absl::string_view name, Lowering (*read)(NodeReader&),
                           absl::string_view note = {}) {
  return {.name = name, .read = read, .inputs = {1, 2}, .known_inputs = {1}, .note = note};
}

Operator ReductionToShape(absl::string_view name, Lowering (*read)(NodeReader&)) {
  return {
      .domain = kGradwireDomain, .name = name, .read = read, .inputs = {2}, .known_inputs = {1}};
}

}  // namespace

std::vector<Operator> ReductionOperators() {
  return {
      {.name = "ArgMax", .read = ReadArgExtreme<ArgMax>},
      {.name = "ArgMin", .read = ReadArgExtreme<ArgMin>},
      ReductionOperator("ReduceL1", ReadReduction<L1>),
      ReductionOperator("ReduceL2", ReadReduction<InFloats<L2>>),
      ReductionOperator("ReduceLogSum", ReadReduction<InFloats<LogSum>>),
      ReductionOperator("ReduceLogSumExp", ReadReduction<InFloats<LogSumExp>>),
      ReductionOperator("ReduceMax", ReadReduction<Extreme<Op::kReduceMax>>),
      ReductionOperator("ReduceMean", ReadReduction<Mean>),
      ReductionOperator("ReduceMin", ReadReduction<Extreme<Op::kReduceMin>>),
      ReductionOperator("ReduceProd", ReadReduction<Prod>,
                        "Derivatives are exact where elements are 0."),
      ReductionOperator("ReduceSum", ReadReduction<Sum, 13>),
      ReductionOperator("ReduceSumSquare", ReadReduction<SumSquare>),
      ReductionToShape("MaxToShape", Plain<LowerToShape<Extreme<Op::kReduceMax>>>),
      ReductionToShape("SumToShape", Plain<LowerToShape<Sum>>),
  };
}

}  // namespace gradwire
