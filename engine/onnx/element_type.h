// ONNX's numbers for element types.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "engine/tensor/dtype.h"
#include "engine/tensor/status.h"

namespace gradwire {

// The dtype of a TensorProto.DataType, or an error that names the type.
inline absl::StatusOr<DType> ElementType(int64_t number) {
  if (const auto dtype = DTypeFromNumber(number)) return *dtype;
  if (number <= 0) return InvalidArgument(number, " is not an element type");
  constexpr std::array<std::pair<int, const char*>, 13> kNames = {{{8, "string"},
                                                                   {14, "complex64"},
                                                                   {15, "complex128"},
                                                                   {17, "float8e4m3fn"},
                                                                   {18, "float8e4m3fnuz"},
                                                                   {19, "float8e5m2"},
                                                                   {20, "float8e5m2fnuz"},
                                                                   {21, "uint4"},
                                                                   {22, "int4"},
                                                                   {23, "float4e2m1"},
                                                                   {24, "float8e8m0"},
                                                                   {25, "uint2"},
                                                                   {26, "int2"}}};
  std::string name = absl::StrCat(number);
  for (const auto& [known, known_name] : kNames) {
    if (known == number) name = known_name;
  }
  return absl::UnimplementedError(absl::StrCat("element type ", name, " is not supported"));
}

}  // namespace gradwire
