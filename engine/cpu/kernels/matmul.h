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

inline constexpr int64_t kPrefetchBytes = 128;

struct ProductExtent {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool accumulate;  // Adds to the sums, and does not replace them.
  // Addresses that are needed soon. As far as there is time, the product fetches kPrefetchBytes at
  // each into the cache, spread over its arithmetic.
  const std::byte* const* prefetch = nullptr;
  int64_t prefetch_count = 0;
};

struct MatMulKernels {
  // The tile of sums that the target's registers hold.
  int64_t strip_rows;
  int64_t panel_columns;
  int64_t lanes;

  // The least width of the panels of a matrix with so many columns.
  int64_t PanelWidth(int64_t columns) const {
    return columns < panel_columns ? (columns + lanes - 1) & -lanes : panel_columns;
  }

  // Writes dense panels of `depth` rows, one after another, to aligned memory. They are
  // `panel_columns` wide, but a lone one may be of any `width` in whole vectors that holds it.
  Panels (*pack)(Matrix b, int64_t depth, int64_t columns, int64_t width, std::byte* panels);
  // The rows of `sums` are padded to whole vectors.
  void (*multiply)(const Matrix& a, const Panels& b, const ProductExtent& extent, std::byte* sums,
                   int64_t sum_stride);
  // The dot product of `vector` with each of the first `count` rows of `matrix`, which are dense.
  void (*dots)(const std::byte* vector, const Matrix& matrix, int64_t count, int64_t depth,
               std::byte* sums, int64_t sum_stride);
};

// For float32 or float64, on the SIMD target in use.
const MatMulKernels& FindMatMulKernels(DType dtype);

}  // namespace gradwire::cpu
