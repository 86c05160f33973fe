// Vector kernels for Normalize and NormalizeTangent.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/tensor/dtype.h"

namespace gradwire::cpu {

struct NormalizedRows {
  const std::byte* x;
  const std::byte* t;  // Null for Normalize.
  int64_t rows;
  int64_t length;
  bool centred;
  double epsilon;
};

using NormalizeKernel = void (*)(const NormalizedRows& in, std::byte* result);

// For float32 or float64, on the SIMD target in use.
NormalizeKernel FindNormalizeKernel(DType dtype);

}  // namespace gradwire::cpu
