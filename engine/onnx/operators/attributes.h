// Attributes and known inputs that several families of operators read.
#pragma once

#include <optional>
#include <string>

#include "engine/onnx/element_type.h"
#include "engine/onnx/node_reader.h"

namespace gradwire {

inline DType DTypeOfAttribute(NodeReader& node, int64_t number) {
  const absl::StatusOr<DType> dtype = ElementType(number);
  node.Fail(dtype.status());
  return dtype.value_or(DType::kFloat32);
}

inline std::optional<DType> OptionalDType(NodeReader& node, const std::string& name) {
  const std::optional<int64_t> number = node.Optional<int64_t>(name);
  return number ? std::optional(DTypeOfAttribute(node, *number)) : std::nullopt;
}

// The one integer in a known input. Any other tensor fails the builder.
inline int64_t KnownInteger(const NodeInputs& in, size_t position) {
  const Dims list = KnownList(in, position);
  if (list.size() == 1) return list[0];
  in.builder.Invalid("input ", position, " must be one integer, not ", list.size());
  return 0;
}

}  // namespace gradwire
