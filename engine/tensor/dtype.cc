#include "engine/tensor/dtype.h"

#include <array>

namespace gradwire {
namespace {

// Indexed by ONNX's type number.
constexpr std::array<const char*, 17> kNames = {
    nullptr, "float32", "uint8",   "int8",   "uint16", "int16", "int32", "int64",   nullptr,
    "bool",  "float16", "float64", "uint32", "uint64", nullptr, nullptr, "bfloat16"};

}  // namespace

std::optional<DType> DTypeFromNumber(int64_t number) {
  if (number < 0 || number >= std::ssize(kNames) || kNames[number] == nullptr) return std::nullopt;
  return static_cast<DType>(number);
}

const char* Name(DType dtype) { return kNames[static_cast<int>(dtype)]; }

}  // namespace gradwire
