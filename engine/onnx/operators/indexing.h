// Indexing that several families of operators share.
#pragma once

#include <cstdint>

#include "engine/program/ops.h"

namespace gradwire {

// ONNX's GatherElements, for integer `indices` of the rank of `data`, and an axis in [0, rank).
Value GatherElements(Value data, Value indices, int axis);

// Indices into an axis of `size`, as int64 positions from its start. A negative one counts from the
// end, and one out of range is an error at run time.
inline Value CheckedPositions(Value indices, int64_t size) {
  return Gather(Iota(indices.builder(), size), indices, 0);
}
// The same, but a negative index is an error too.
inline Value CheckedOffsets(Value indices, int64_t size) {
  const Value wide = Cast(indices, DType::kInt64);
  return CheckedPositions(Select(Less(wide, 0.0), -Max(-wide, static_cast<double>(size + 1)), wide),
                          size);
}

// The row-major position in `sizes` of the element that each of `indices` picks along `axis`. They
// have that rank, and no other axis of theirs is longer.
Value ElementPositions(Value indices, DimSpan sizes, int axis);
// For each tuple along the last axis of `indices`, its row-major position in the first of `sizes`.
Value TuplePositions(Value indices, DimSpan sizes);

inline Value Flattened(Value x) { return Reshape(x, {x.size()}); }

// `axis` is in [0, rank).
inline Value Reversed(Value x, int axis) {
  return Slice(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
}

// Numbers in the opposite order. Applied twice, it gives x.
inline Value OrderReversed(Value x) { return IsFloat(x.dtype()) ? -x : Not(x); }

}  // namespace gradwire
