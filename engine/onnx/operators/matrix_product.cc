#include "engine/onnx/operators/matrix_product.h"

#include <bit>
#include <limits>

namespace gradwire {

// Integers are cut into digits so short that every sum of their products is exact in float64.
Value NumberMatMul(Value a, Value b, bool transpose_a, bool transpose_b) {
  if (!IsInteger(a.dtype()) || a.dtype() != b.dtype() || a.rank() < 2) {
    return MatMul(a, b, transpose_a, transpose_b);
  }
  const auto terms = static_cast<uint64_t>(a.shape()[a.rank() - (transpose_a ? 2 : 1)]);
  const int digit_bits = (std::numeric_limits<double>::digits - std::bit_width(terms)) / 2;
  const int bits = 8 * static_cast<int>(SizeOf(a.dtype()));
  const auto digit = [&](Value x, int shift) {
    if (bits <= digit_bits) return Cast(x, DType::kFloat64);
    const auto mask = static_cast<double>((int64_t{1} << digit_bits) - 1);
    return Cast(And(ShiftRight(Cast(x, DType::kInt64), shift), mask), DType::kFloat64);
  };
  Value sum = a.builder().Scalar(DType::kInt64, 0);
  for (int in_a = 0; in_a < bits; in_a += digit_bits) {
    for (int in_b = 0; in_a + in_b < bits; in_b += digit_bits) {
      const Value product = MatMul(digit(a, in_a), digit(b, in_b), transpose_a, transpose_b);
      sum = sum + ShiftLeft(Cast(product, DType::kInt64), in_a + in_b);
    }
  }
  return Cast(sum, a.dtype());
}

}  // namespace gradwire
