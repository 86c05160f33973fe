// Vector kernels for ReduceSum, ReduceMax, ReduceMin and ArgMax.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/program/op.h"
#include "engine/tensor/dtype.h"

namespace gradwire::cpu {

inline constexpr int64_t kMaxReduceWidth = 512;

// The first `width` columns of a tensor [outer, length, stride].
struct ReduceExtent {
  int64_t outer;
  int64_t length;
  int64_t width;
  int64_t stride;
};

// Reduces the middle axis into the first `width` columns of a tensor [outer, stride].
using ReduceKernel = void (*)(const std::byte* from, const ReduceExtent& extent, std::byte* to);

// For float32, float64, int64 or uint64, on the SIMD target in use.
ReduceKernel FindReduceKernel(Op op, DType dtype);

}  // namespace gradwire::cpu
