// Element types.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>

#include "engine/tensor/bfloat16.h"

namespace gradwire {

using Float16 = _Float16;

// The numbers are those of ONNX's TensorProto.DataType, which the wire format shares.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBFloat16 = 16,
};

// Empty for a number that names no supported type.
std::optional<DType> DTypeFromNumber(int64_t number);

// NumPy's name for the type.
const char* Name(DType dtype);

// Calls `visit.template operator()<T>()` with the C++ type of `dtype`.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kFloat32: return visit.template operator()<float>();
    case DType::kFloat64: return visit.template operator()<double>();
    case DType::kFloat16: return visit.template operator()<Float16>();
    case DType::kBFloat16: return visit.template operator()<BFloat16>();
    case DType::kInt8: return visit.template operator()<int8_t>();
    case DType::kInt16: return visit.template operator()<int16_t>();
    case DType::kInt32: return visit.template operator()<int32_t>();
    case DType::kInt64: return visit.template operator()<int64_t>();
    case DType::kUint8: return visit.template operator()<uint8_t>();
    case DType::kUint16: return visit.template operator()<uint16_t>();
    case DType::kUint32: return visit.template operator()<uint32_t>();
    case DType::kUint64: return visit.template operator()<uint64_t>();
    case DType::kBool: return visit.template operator()<bool>();
  }
  // clang-format on
  std::unreachable();
}

template <typename T>
consteval DType DTypeOf() {
  using enum DType;
  for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16, kInt8, kInt16, kInt32, kInt64,
                            kUint8, kUint16, kUint32, kUint64, kBool}) {
    if (VisitDType(dtype, []<typename U>() { return std::is_same_v<T, U>; })) return dtype;
  }
  std::unreachable();
}

constexpr int64_t SizeOf(DType dtype) {
  return VisitDType(dtype, []<typename T>() { return int64_t{sizeof(T)}; });
}

// The 16-bit floats, which are stored as such and computed in float32.
constexpr bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
constexpr DType Widened(DType dtype) { return IsHalf(dtype) ? DType::kFloat32 : dtype; }

constexpr bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || IsHalf(dtype);
}

constexpr bool IsInteger(DType dtype) { return !IsFloat(dtype) && dtype != DType::kBool; }

}  // namespace gradwire
