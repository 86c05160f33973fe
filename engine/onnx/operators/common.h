// Pieces that several families of operators share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "engine/onnx/operator.h"
#include "engine/program/ops.h"

namespace gradwire {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An operator that is one element-wise primitive, with the same operands.
template <Op kOp>
Value Primitive(const NodeInputs& in) {
  return Apply(kOp, in.values);
}

// An optional input, or a scalar of the first input's dtype in its place.
inline Value InputOr(const NodeInputs& in, size_t position, double fallback) {
  return in.has(position) ? in[position] : ScalarLike(in[0], fallback);
}

// A divisor that is never 0.
inline Value OneForZero(Value x) { return Select(Equal(x, 0), ScalarLike(x, 1), x); }

// For a product taken as a tree, whose parts can overflow where a running product would not.
inline Value WithWidestRange(Value x) { return IsFloat(x.dtype()) ? Cast(x, DType::kFloat64) : x; }

// For each of `rank` axes, whether `axes` names it. Naming one twice fails the builder.
std::vector<bool> AxisMask(Builder& builder, DimSpan axes, int rank);

// `x` without `axes`, which must have size 1.
Value Squeeze(Value x, DimSpan axes);

// `x` as a matrix with a row for each index into its first `row_axes` axes.
Value AsMatrix(Value x, int64_t row_axes);

// The numbers 0, 1, ... count - 1 along the first of `rank` axes.
Value Ramp(Builder& builder, DType dtype, int64_t count, int rank = 1);

// The int64 index along `axis` of each element of `x`, in a shape that broadcasts against it.
Value IndexAlong(Value x, int axis);

// Column minus row, for each element of the matrices in the last two axes of `x`.
inline Value DiagonalIndex(Value x) {
  return IndexAlong(x, x.rank() - 1) - IndexAlong(x, x.rank() - 2);
}

}  // namespace gradwire
