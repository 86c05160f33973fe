// The inner loops of a matrix product. Strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/tensor/dtype.h"

namespace gradwire::cpu {

// One of the two strides is 1.
struct Matrix {
  const std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

// The right-hand matrix, as vertical panels whose rows are dense and padded to whole vectors.
struct Panels {
  const std::byte* data;
  int64_t row_stride;
  int64_t panel_stride;
};

struct ProductExtent {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool accumulate;  // Adds to the sums, and does not replace them.
};

struct MatMulKernels {
  // The tile of sums that the target's registers hold.
  int64_t strip_rows;
  int64_t panel_columns;
  int64_t lanes;

  // Writes dense panels of `depth` rows, one after another, to aligned memory.
  void (*pack)(Matrix b, int64_t depth, int64_t columns, std::byte* panels);
  // The rows of `sums` are aligned and padded to whole vectors.
  void (*multiply)(const Matrix& a, const Panels& b, const ProductExtent& extent, std::byte* sums,
                   int64_t sum_stride);
};

// For float32 or float64, on the SIMD target in use.
const MatMulKernels& FindMatMulKernels(DType dtype);

}  // namespace gradwire::cpu
