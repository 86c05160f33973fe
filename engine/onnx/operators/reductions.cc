// Operators that reduce axes.
#include "engine/onnx/operators/common.h"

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
Value L1(Value x, DimSpan axes) { return Sum(Apply(Op::kAbs, {x}), axes); }
Value L2(Value x, DimSpan axes) { return Sqrt(SumSquare(x, axes)); }

Value LogSumExp(Value x, DimSpan axes) {
  const Value top = Reduce(Op::kReduceMax, x, axes);
  // Subtracting an infinite maximum from itself would give NaN.
  const Value shift = Select(Less(Apply(Op::kAbs, {top}), kInfinity), top, ScalarLike(top, 0));
  return Log(Sum(Exp(x - shift), axes)) + shift;
}

Value ArgMin(Value x, int64_t axis) {
  // Wrapping, -x - 1 reverses the order of all integers: unsigned ones and the lowest one too.
  return ArgMax(IsInteger(x.dtype()) ? -x - 1 : -x, axis);
}

template <Value (*kFindFirst)(Value, int64_t)>
Lowering ReadArgExtreme(NodeReader& node) {
  const int64_t axis = node.Int("axis", 0);
  const bool keeps_axis = node.Flag("keepdims", true);
  const bool picks_last = node.Flag("select_last_index", false);
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    Value index = kFindFirst(x, axis);
    if (picks_last && in.builder.ok()) {
      const int64_t size = x.shape()[NormalizeAxis(in.builder, axis, x.rank())];
      const Value reversed = Slice(x, axis, size - 1, size, -1);
      index = static_cast<double>(size - 1) - kFindFirst(reversed, axis);
    }
    return keeps_axis ? index : Squeeze(index, {axis});
  };
}

Operator Reduction(absl::string_view name, Lowering (*read)(NodeReader&),
                   Takes takes = Takes::kAny) {
  return {.name = name, .read = read, .inputs = {1, 2}, .takes = takes, .known_inputs = {1}};
}

}  // namespace

std::vector<Operator> ReductionOperators() {
  return {
      {.name = "ArgMax", .read = ReadArgExtreme<ArgMax>},
      {.name = "ArgMin", .read = ReadArgExtreme<ArgMin>},
      Reduction("ReduceL1", ReadReduction<L1>),
      Reduction("ReduceL2", ReadReduction<L2>, Takes::kFloatsSoFar),
      Reduction("ReduceLogSumExp", ReadReduction<LogSumExp>, Takes::kFloatsSoFar),
      Reduction("ReduceMax", ReadReduction<Extreme<Op::kReduceMax>>),
      Reduction("ReduceMean", ReadReduction<Mean>),
      Reduction("ReduceMin", ReadReduction<Extreme<Op::kReduceMin>>),
      Reduction("ReduceSum", ReadReduction<Sum, 13>),
      Reduction("ReduceSumSquare", ReadReduction<SumSquare>),
  };
}

}  // namespace gradwire
