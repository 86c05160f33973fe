// Typed, checked ways to add primitives to a program. A wrong dtype, shape or axis fails the
// Builder. Axes may be negative, counting from the end.
//
// A message gives only the sizes that clash, not whole shapes: a fault that does not depend on the
// batch size then reads the same at every batch size, which is how one is found ahead of any call.
#pragma once

#include <cstdint>

#include "engine/program/builder.h"

namespace gradwire {

// Element-wise: any primitive of GRADWIRE_ELEMENTWISE_OPS but Cast.
Value Apply(Op op, ValueSpan operands);
Value Cast(Value x, DType dtype);
// The same bits as another dtype of their size. It has no derivative.
Value BitCast(Value x, DType dtype);
// A 16-bit float as float32, and anything else as it is.
inline Value Widened(Value x) { return Cast(x, Widened(x.dtype())); }

// A scalar of the dtype of `like`.
inline Value ScalarLike(Value like, double value) {
  return like.builder().Scalar(like.dtype(), value);
}

#define GRADWIRE_BINARY(function, op)                                                \
  inline Value function(Value a, Value b) { return Apply(op, {a, b}); }              \
  inline Value function(Value a, double b) { return function(a, ScalarLike(a, b)); } \
  inline Value function(double a, Value b) { return function(ScalarLike(b, a), b); }
GRADWIRE_BINARY(operator+, Op::kAdd)
GRADWIRE_BINARY(operator-, Op::kSub)
GRADWIRE_BINARY(operator*, Op::kMul)
GRADWIRE_BINARY(operator/, Op::kDiv)
GRADWIRE_BINARY(Rem, Op::kRem)
GRADWIRE_BINARY(ZeroMul, Op::kZeroMul)
GRADWIRE_BINARY(Pow, Op::kPow)
GRADWIRE_BINARY(Min, Op::kMin)
GRADWIRE_BINARY(Max, Op::kMax)
GRADWIRE_BINARY(Equal, Op::kEqual)
GRADWIRE_BINARY(Less, Op::kLess)
GRADWIRE_BINARY(LessEqual, Op::kLessEqual)
GRADWIRE_BINARY(And, Op::kAnd)
GRADWIRE_BINARY(Or, Op::kOr)
GRADWIRE_BINARY(ShiftLeft, Op::kShiftLeft)
GRADWIRE_BINARY(ShiftRight, Op::kShiftRight)
#undef GRADWIRE_BINARY

inline Value operator-(Value x) { return Apply(Op::kNeg, {x}); }
inline Value Not(Value x) { return Apply(Op::kNot, {x}); }
inline Value IsNaN(Value x) { return Not(Equal(x, x)); }
inline Value Abs(Value x) { return Apply(Op::kAbs, {x}); }
inline Value Floor(Value x) { return Apply(Op::kFloor, {x}); }
inline Value Ceil(Value x) { return -Floor(-x); }
inline Value Round(Value x) { return Apply(Op::kRound, {x}); }
inline Value Sqrt(Value x) { return Apply(Op::kSqrt, {x}); }
inline Value Exp(Value x) { return Apply(Op::kExp, {x}); }
inline Value Log(Value x) { return Apply(Op::kLog, {x}); }
inline Value Sigmoid(Value x) { return Apply(Op::kSigmoid, {x}); }
inline Value Select(Value condition, Value a, Value b) {
  return Apply(Op::kSelect, {condition, a, b});
}

// x, with a derivative of zero.
inline Value StopGradient(Value x) { return x.builder().Override({x}, nullptr); }

// `value`, with the derivatives of `model`, which has its type. Only derivatives compute the model.
Value WithDerivativeOf(Value value, Value model);
// y, an element-wise function of x, with `slope` as its derivative.
Value WithSlope(Value y, Value x, Value slope);

// The part of the derivative of Max(a, b) that goes to a: 1 or 0, and a half in a tie.
Value ShareOfMax(Value a, Value b);

// Shapes and indexing.

// `axis` as a position in [0, rank). Out of range, it fails the builder and gives 0.
int NormalizeAxis(Builder& builder, int64_t axis, int rank);

Value Full(Builder& builder, const TensorType& type, double value);
// The int64 numbers 0, 1, ... count - 1, as a constant.
Value Iota(Builder& builder, int64_t count);
Value Reshape(Value x, DimSpan shape);
Value BroadcastTo(Value x, DimSpan shape);
Value Transpose(Value x, DimSpan permutation);
// The `count` elements start, start + step, ... of one axis, which must all be in range.
Value Slice(Value x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
Value Concat(ValueSpan parts, int64_t axis);
// NumPy's take: a negative index counts from the end. One out of range is an error at run time.
Value Gather(Value data, Value indices, int64_t axis);
// Its adjoint: zeros with `length` places along `axis`, plus each update at its index.
Value ScatterAdd(Value updates, Value indices, int64_t axis, int64_t length);
// The largest update at each of `length` places, or the lowest number where there is none.
// `indices` has the first few axes of `updates`, and chooses places along the last of those.
Value ScatterMax(Value updates, Value indices, int64_t length);

// Reductions. The reduced axes stay, with size 1; no axes means no reduction.

// `op` is kReduceSum, kReduceMax or kReduceMin.
Value Reduce(Op op, Value x, DimSpan axes);
inline Value Sum(Value x, DimSpan axes) { return Reduce(Op::kReduceSum, x, axes); }
Value Mean(Value x, DimSpan axes);
Value ArgMax(Value x, int64_t axis);
// The int64 positions of the first `count` elements in sorted order. Ties keep their order, and NaN
// is the largest number.
Value ArgSort(Value x, int64_t axis, int64_t count, bool descending);
// 0, 1, ... rank - 1
Dims AllAxes(Value x);
// The adjoint of BroadcastTo.
Value SumTo(Value x, DimSpan shape);

// The matrix product over the last two axes, after transposing them where asked, with the other
// axes broadcast. Both operands have at least two axes.
//
// In the primitive, each operand either has all the leading axes of the result or is one matrix.
Value MatMul(Value a, Value b, bool transpose_a = false, bool transpose_b = false);

Value Softmax(Value x, int64_t axis);
Value LogSoftmax(Value x, int64_t axis);
// The loss of each row of `logits`, whose last axis holds the classes. `labels` are integers, in
// the shape of the other axes, and so is the result. A label outside [0, classes) is an error at
// run time.
Value CrossEntropy(Value logits, Value labels);

}  // namespace gradwire
