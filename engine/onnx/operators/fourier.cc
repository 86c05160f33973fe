#include "engine/onnx/operators/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "engine/onnx/operators/common.h"

namespace gradwire {
namespace {

// A product with a matrix this wide costs about as much as the pass over memory that follows it.
constexpr int64_t kMaxRadix = 32;
// Below this, one product beats the three transforms of a chirp.
constexpr int64_t kMaxDirectLength = 256;
// The square of twice a length fits in int64.
constexpr int64_t kMaxLength = int64_t{1} << 29;

template <typename Function>
Complex Map(Complex z, Function function) {
  return {function(z.real), z.imaginary ? function(z.imaginary) : Value()};
}

Complex Reshape(Complex z, DimSpan shape) {
  return Map(z, [&](Value part) { return Reshape(part, shape); });
}

// `a` must have both parts.
Complex Multiply(Complex a, Complex b, Value (*times)(Value, Value) = operator*) {
  if (!b.imaginary) return {times(a.real, b.real), times(a.imaginary, b.real)};
  return {times(a.real, b.real) - times(a.imaginary, b.imaginary),
          times(a.real, b.imaginary) + times(a.imaginary, b.real)};
}

// exp(sign 2 pi i powers / order), for int64 powers, which are reduced exactly.
Complex RootsOfUnity(Value powers, int64_t order, double sign, DType dtype) {
  const auto period = static_cast<double>(order);
  const Value angles =
      Cast(Rem(powers, period), DType::kFloat64) * (sign * 2 * std::numbers::pi / period);
  return {Cast(Apply(Op::kCos, {angles}), dtype), Cast(Apply(Op::kSin, {angles}), dtype)};
}

// i times j, for i < rows and j < columns.
Value TimesTable(Builder& builder, int64_t rows, int64_t columns) {
  return Ramp(builder, DType::kInt64, rows, 2) * Iota(builder, columns);
}

Complex Transform(Complex x, double sign);

Complex Direct(Complex x, double sign) {
  if (!x.real.builder().ok()) return {x.real, x.real};
  const int64_t n = x.real.shape()[0];
  const Complex matrix = RootsOfUnity(TimesTable(x.real.builder(), n, n), n, sign, x.real.dtype());
  return Multiply(matrix, x, [](Value a, Value b) { return MatMul(a, b); });
}

// Cooley and Tukey's step: transforms of length `radix`, a twist, and transforms of the rest.
Complex Factored(Complex x, int64_t radix, double sign) {
  const int64_t n = x.real.shape()[0];
  const int64_t columns = x.real.shape()[1];
  const int64_t rest = n / radix;
  const Complex twist =
      RootsOfUnity(TimesTable(x.real.builder(), radix, rest), n, sign, x.real.dtype());
  x = Direct(Reshape(x, {radix, rest * columns}), sign);
  x = Multiply(Reshape(twist, {radix, rest, 1}), Reshape(x, {radix, rest, columns}));
  x = Map(x, [](Value part) { return Transpose(part, {1, 0, 2}); });
  return Reshape(Transform(Reshape(x, {rest, radix * columns}), sign), {n, columns});
}

// Bluestein's way, for a length without small factors: as jk = (j^2 + k^2 - (k - j)^2) / 2, the
// transform is a convolution with a chirp, which transforms of a power of two can do.
Complex Chirped(Complex x, double sign) {
  Builder& builder = x.real.builder();
  const DType dtype = x.real.dtype();
  const int64_t n = x.real.shape()[0];
  const auto length = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1));
  const Value index = Ramp(builder, DType::kInt64, n, 2);
  const Complex chirp = RootsOfUnity(index * index, 2 * n, sign, dtype);
  const Value place = Ramp(builder, DType::kInt64, length, 2);
  const Value lag = Min(place, static_cast<double>(length) - place);
  const Complex filter = Transform(RootsOfUnity(lag * lag, 2 * n, -sign, dtype), -1);
  x = Transform(Multiply(filter, Transform(WithRows(Multiply(chirp, x), length), -1)), 1);
  return Map(Multiply(chirp, WithRows(x, n)),
             [&](Value part) { return part / static_cast<double>(length); });
}

Complex Transform(Complex x, double sign) {
  if (!x.real.builder().ok()) return {x.real, x.real};
  const int64_t n = x.real.shape()[0];
  if (n <= kMaxRadix) return Direct(x, sign);
  for (int64_t radix = kMaxRadix; radix > 1; --radix) {
    if (n % radix == 0) return Factored(x, radix, sign);
  }
  return n <= kMaxDirectLength ? Direct(x, sign) : Chirped(x, sign);
}

}  // namespace

Complex FourierTransform(Complex columns, bool inverse) {
  Builder& builder = columns.real.builder();
  if (builder.ok() && columns.real.shape()[0] > kMaxLength) {
    builder.Fail(
        absl::UnimplementedError(absl::StrCat("a transform has at most ", kMaxLength, " points")));
  }
  return Transform(columns, inverse ? 1 : -1);
}

Complex WithRows(Complex matrix, int64_t rows) {
  return Map(matrix, [&](Value part) {
    if (!part.builder().ok()) return part;
    const int64_t kept = std::min(rows, part.shape()[0]);
    const Value zeros = Full(part.builder(), {part.dtype(), {rows - kept, part.shape()[1]}}, 0);
    return Concat({Slice(part, 0, 0, kept), zeros}, 0);
  });
}

}  // namespace gradwire
