#include "gradwire/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "absl/strings/str_join.h"
#include "client/cpp/src/status.h"

namespace gradwire::client {
namespace {

static_assert(std::endian::native == std::endian::little, "elements go on the wire as they are");

// Calls `function` with a zero of the element type.
template <typename Function>
auto Visit(DType dtype, const Function& function) {
  switch (dtype) {
#define GRADWIRE_CASE(enumerator, number, type, name) \
  case DType::enumerator:                             \
    return function(std::type_identity_t<type>{});
    GRADWIRE_CLIENT_DTYPES(GRADWIRE_CASE)
#undef GRADWIRE_CASE
  }
  return function(uint8_t{});  // No dtype at all, which Validate reports.
}

constexpr int kHalfSign = 0x8000;
constexpr int kHalfInfinity = 0x7c00;
constexpr int kHalfNan = 0x7e00;

double ToDouble(auto element) { return static_cast<double>(element); }

double ToDouble(Float16 half) {
  const int magnitude = half.bits & ~kHalfSign;
  // Subnormals have the steps, of 2^-24, that the first normal binade has.
  const int binade = std::max(magnitude / 1024 - 1, 0);
  double number = std::ldexp(magnitude - 1024 * binade, binade - 24);
  if (magnitude >= kHalfInfinity) number = magnitude == kHalfInfinity ? INFINITY : NAN;
  return (half.bits & kHalfSign) != 0 ? -number : number;
}

Float16 ToHalf(double number) {
  const double magnitude = std::abs(number);
  int bits = std::isnan(number) ? kHalfNan : kHalfInfinity;
  if (magnitude < 0x1p16) {
    const int binade = std::ilogb(std::max(magnitude, 0x1p-14)) + 14;
    // Rounding up carries into the exponent, and from the last binade into infinity.
    bits = 1024 * binade + static_cast<int>(std::nearbyint(std::ldexp(magnitude, 24 - binade)));
  }
  return {static_cast<uint16_t>(std::signbit(number) ? bits | kHalfSign : bits)};
}

double ToDouble(BFloat16 number) { return std::bit_cast<float>(uint32_t{number.bits} << 16); }

BFloat16 ToBFloat16(double number) {
  if (std::isfinite(number)) {
    // To 8 bits at once, as going through a float would round twice.
    const int step = std::ilogb(std::max(std::abs(number), 0x1p-126)) - 7;
    number = std::ldexp(std::nearbyint(std::ldexp(number, -step)), step);
  }
  return {static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(number)) >> 16)};
}

template <typename T>
std::optional<T> FromDouble(double number) {
  if constexpr (std::is_same_v<T, Float16>) {
    return ToHalf(number);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return ToBFloat16(number);
  } else {
    if constexpr (std::is_integral_v<T>) {
      const double end = std::ldexp(1.0, std::numeric_limits<T>::digits);
      const double start = std::is_signed_v<T> ? -end : 0;
      if (number != std::trunc(number) || number < start || number >= end) return std::nullopt;
    }
    return static_cast<T>(number);
  }
}

std::string TypeText(const Tensor& tensor) {
  return absl::StrCat(NameOf(tensor.dtype()), "[", absl::StrJoin(tensor.shape(), ", "), "]");
}

absl::Status ValidateCoordinates(const Tensor& sparse) {
  const Tensor& coordinates = *sparse.coordinates();
  const Shape& shape = sparse.shape();
  RETURN_IF_ERROR(coordinates.Validate());
  if (coordinates.dtype() != DType::kInt64 || coordinates.coordinates() != nullptr ||
      coordinates.shape() != Shape{sparse.size(), std::ssize(shape)}) {
    return Invalid("expected dense coordinates of type int64[", sparse.size(), ", ", shape.size(),
                   "], got ", TypeText(coordinates));
  }
  BIND_OR_RETURN(places, coordinates.As<int64_t>());
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] < 0 || places[i] >= shape[i % shape.size()]) {
      return Invalid("coordinate ", places[i], " is outside axis ", i % shape.size(), " of ",
                     TypeText(sparse));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::string_view NameOf(DType dtype) {
  switch (dtype) {
#define GRADWIRE_CASE(enumerator, number, type, name) \
  case DType::enumerator:                             \
    return name;
    GRADWIRE_CLIENT_DTYPES(GRADWIRE_CASE)
#undef GRADWIRE_CASE
  }
  return "";
}

size_t SizeOf(DType dtype) {
  return Visit(dtype, [](auto zero) { return sizeof(zero); });
}

bool IsFloat(DType dtype) {
  return Visit(dtype, [](auto zero) { return !std::is_integral_v<decltype(zero)>; });
}

Tensor::Tensor(DType dtype, Shape shape, absl::string_view bytes)
    : dtype_(dtype),
      shape_(std::move(shape)),
      bytes_(std::make_shared<std::vector<char>>(bytes.begin(), bytes.end())) {}

absl::StatusOr<Tensor> Tensor::FromDoubles(DType dtype, Shape shape,
                                           absl::Span<const double> numbers) {
  return Visit(dtype, [&]<typename T>(T /*zero*/) -> absl::StatusOr<Tensor> {
    std::string bytes(numbers.size() * sizeof(T), '\0');
    for (size_t i = 0; i < numbers.size(); ++i) {
      const std::optional<T> element = FromDouble<T>(numbers[i]);
      if (!element) return Invalid(NameOf(dtype), " cannot hold ", numbers[i]);
      std::memcpy(&bytes[i * sizeof(T)], &*element, sizeof(T));
    }
    Tensor tensor(dtype, std::move(shape), bytes);
    RETURN_IF_ERROR(tensor.Validate());
    return tensor;
  });
}

Tensor Tensor::Sparse(Shape shape, const Tensor& coordinates, const Tensor& elements) {
  Tensor sparse = elements;
  sparse.shape_ = std::move(shape);
  sparse.coordinates_ = std::make_shared<Tensor>(coordinates);
  return sparse;
}

absl::Status Tensor::Validate() const {
  if (NameOf(dtype_).empty()) return Invalid("no dtype has the number ", static_cast<int>(dtype_));
  auto bytes = static_cast<int64_t>(SizeOf(dtype_));
  for (const int64_t length : shape_) {
    if (length < 0 || __builtin_mul_overflow(bytes, length, &bytes)) {
      return Invalid("no tensor can have the type ", TypeText(*this));
    }
  }
  if (bytes_->size() % SizeOf(dtype_) != 0) {
    return Invalid(bytes_->size(), " bytes are not a whole number of ", NameOf(dtype_), "s");
  }
  if (coordinates_ != nullptr) return ValidateCoordinates(*this);
  if (bytes != std::ssize(*bytes_)) {
    return Invalid("expected ", bytes / SizeOf(dtype_), " elements for ", TypeText(*this), ", got ",
                   size());
  }
  return absl::OkStatus();
}

std::vector<double> Tensor::ToDoubles() const {
  return Visit(dtype_, [&]<typename T>(T /*zero*/) {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    const auto* elements = reinterpret_cast<const Stored*>(bytes_->data());
    std::vector<double> numbers(size());
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = ToDouble(elements[i]);
    return numbers;
  });
}

absl::Status Tensor::NotOf(DType wanted) const {
  return Invalid("expected a tensor of ", NameOf(wanted), ", got ", TypeText(*this));
}

}  // namespace gradwire::client
