// Copies a block of elements from one layout to another.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gradwire::cpu {

// Strides count elements, and may be negative.
struct StridedBlock {
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

void StridedCopy(int64_t element_bytes, const StridedBlock& from, const StridedBlock& to,
                 int64_t rows, int64_t columns);

}  // namespace gradwire::cpu
