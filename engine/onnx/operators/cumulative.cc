// Operators that combine each element with all those before it.
#include "engine/onnx/operators/cumulative.h"

#include "engine/onnx/operators/attributes.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/indexing.h"

namespace gradwire {
namespace {

using Combiner = Value (*)(Value, Value);  // Associative.

Value Add(Value a, Value b) { return a + b; }
Value Multiply(Value a, Value b) { return a * b; }

Value LogAddExp(Value a, Value b) {
  const Value rises = Less(a, b);
  const Value high = Select(rises, b, a);
  const Value gap = Select(rises, a, b) - high;
  // Equal infinities have no difference.
  return high + Apply(Op::kSoftplus, {Select(And(Equal(a, b), IsNaN(gap)), ScalarLike(a, 0), gap)});
}

// Along the middle axis of [outer, length, inner]. It combines neighbours, accumulates the pairs,
// and fills in the elements between them: twice the work of a loop, in a logarithmic number of
// steps.
Value AccumulateRows(Value x, Combiner combine) {
  if (!x.builder().ok() || x.shape()[1] < 2) return x;
  const int64_t length = x.shape()[1];
  const int64_t pairs = length / 2;
  const int64_t later_evens = (length - 1) / 2;
  const Value odds =
      AccumulateRows(combine(Slice(x, 1, 0, pairs, 2), Slice(x, 1, 1, pairs, 2)), combine);
  const Value later = combine(Slice(odds, 1, 0, later_evens), Slice(x, 1, 2, later_evens, 2));
  const Value evens = Concat({Slice(x, 1, 0, 1), later}, 1);
  const Value woven = Reshape(Concat({Slice(evens, 1, 0, pairs), odds}, 2),
                              {x.shape()[0], 2 * pairs, x.shape()[2]});
  return Concat({woven, Slice(evens, 1, pairs, length % 2)}, 1);
}

Value Accumulate(Value x, int axis, Combiner combine) {
  if (!x.builder().ok()) return x;
  const DimSpan shape = x.shape();
  const Value rows =
      Reshape(x, {Product(shape.first(axis)), shape[axis], Product(shape.subspan(axis + 1))});
  return Reshape(AccumulateRows(rows, combine), shape);
}

// x moved one place along `axis`, with `first` in the place that this frees.
Value Delayed(Value x, int axis, double first) {
  TensorType row = x.type();
  row.shape[axis] = 1;
  return Concat({Full(x.builder(), row, first), Slice(x, axis, 0, x.shape()[axis] - 1)}, axis);
}

template <Combiner kCombine, int kIdentity>
Lowering ReadCumulative(NodeReader& node) {
  const bool exclusive = node.Flag("exclusive", false);
  const bool reverse = node.Flag("reverse", false);
  return [=](const NodeInputs& in) {
    Value x = in[0];
    const int axis = NormalizeAxis(in.builder, KnownInteger(in, 1), x.rank());
    if (!in.builder.ok() || x.size() == 0) return x;
    if (reverse) x = Reversed(x, axis);
    if (exclusive && in.builder.ok()) x = Delayed(x, axis, kIdentity);
    x = Cast(Accumulate(kCombine == Multiply ? WithWidestRange(x) : x, axis, kCombine), x.dtype());
    return reverse && in.builder.ok() ? Reversed(x, axis) : x;
  };
}

Lowering ReadLogCumSumExp(NodeReader& node) {
  return [axis = node.Int("axis", 0)](const NodeInputs& in) {
    return Accumulate(in[0], NormalizeAxis(in.builder, axis, in[0].rank()), LogAddExp);
  };
}

}  // namespace

Value CumSum(Value x, int axis) { return Accumulate(x, axis, Add); }

std::vector<Operator> CumulativeOperators() {
  return {
      {.name = "CumProd",
       .read = ReadCumulative<Multiply, 1>,
       .inputs = {2},
       .known_inputs = {1},
       .note = "Derivatives are exact where elements are 0."},
      {.name = "CumSum", .read = ReadCumulative<Add, 0>, .inputs = {2}, .known_inputs = {1}},
      {.name = "LogCumSumExp", .read = ReadLogCumSumExp, .takes = Takes::kFloats},
  };
}

}  // namespace gradwire
