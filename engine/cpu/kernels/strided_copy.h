// Copies a block of elements from one layout to another.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/cpu/kernels/elementwise.h"

namespace gradwire::cpu {

// Strides count elements, and may be negative.
struct StridedBlock {
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

void StridedCopy(int64_t element_bytes, const StridedBlock& from, const StridedBlock& to,
                 int64_t rows, int64_t columns);

// A copy of float32 or float64 rows that goes around the cache, and so does not first read the
// lines that it writes. Other threads see it only after its thread has called FinishStreaming.
ElementwiseKernel FindStreamKernel(DType dtype);
void FinishStreaming();

}  // namespace gradwire::cpu
