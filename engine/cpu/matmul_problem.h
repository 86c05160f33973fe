// The sizes of a matrix product, and the steps that suit some sizes better than tiles do.
#pragma once

#include <algorithm>

#include "engine/cpu/kernels/matmul.h"
#include "engine/cpu/step.h"

namespace gradwire::cpu {

inline constexpr int64_t kMaxSlabBytes = 1536;  // Of one row of A.
inline constexpr int64_t kMaxBlockBytes = int64_t{208}
                                          << 10;  // Of packed B, and of a tile of sums.

// The size of the fewest equal pieces of `total` that are at most `limit`, in whole `unit`s.
inline int64_t EvenPiece(int64_t total, int64_t limit, int64_t unit) {
  const int64_t units = CeilDiv(total, unit);
  return unit * CeilDiv(units, CeilDiv(units, std::max<int64_t>(limit / unit, 1)));
}

struct MatMulProblem {
  explicit MatMulProblem(const StepSource& source) {
    const TensorType& a = source.operand_type(0);
    const TensorType& b = source.operand_type(1);
    const TensorType& result = source.anchor().type;
    transpose_a = source.anchor().attributes[0] != 0;
    transpose_b = source.anchor().attributes[1] != 0;
    dtype = result.dtype;
    b_dtype = b.dtype;
    element = SizeOf(dtype);
    shares_a = a.rank() == 2;
    shares_b = b.rank() == 2;
    // With one B for all, the batches of an A that is not transposed are just more rows.
    batches =
        shares_b && !transpose_a ? 1 : Product(DimSpan(result.shape).first(result.rank() - 2));
    columns = result.shape.back();
    rows = result.size() / columns / batches;
    depth = a.shape[a.rank() - (transpose_a ? 2 : 1)];
  }

  double Nanoseconds() const {
    constexpr double kBytesPerNanosecond = 180;  // Multiplied and added.
    // A few rows, columns or terms cost as much as several: they are bound by loads, waste lanes or
    // are outweighed by storing their sums.
    return static_cast<double>(batches * (rows + 2)) * static_cast<double>(RoundUp(columns, 8)) *
           static_cast<double>((depth + 8) * element) / kBytesPerNanosecond;
  }

  // From the given corner of one batch's matrix.
  static Matrix View(const std::byte* data, int64_t element, bool transposed, int64_t height,
                     int64_t width, int64_t batch, int64_t row, int64_t column) {
    const int64_t row_stride = transposed ? 1 : width;
    const int64_t column_stride = transposed ? height : 1;
    const int64_t offset = batch * height * width + row * row_stride + column * column_stride;
    return {data + offset * element, row_stride, column_stride};
  }
  Matrix A(const std::byte* data, int64_t batch, int64_t row, int64_t k) const {
    return View(data, element, transpose_a, rows, depth, shares_a ? 0 : batch, row, k);
  }
  Matrix B(const std::byte* data, int64_t batch, int64_t k, int64_t column) const {
    return View(data, SizeOf(b_dtype), transpose_b, depth, columns, shares_b ? 0 : batch, k,
                column);
  }

  DType dtype;
  DType b_dtype;  // The same, or a half type that is widened as it is packed.
  bool transpose_a;
  bool transpose_b;
  bool shares_a;  // Among all the batches.
  bool shares_b;
  int64_t element;  // Bytes.
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// Null unless the product is of such sizes.
StepPtr MakeThinMatMulStep(const StepSource& source, const MatMulProblem& problem);

}  // namespace gradwire::cpu
