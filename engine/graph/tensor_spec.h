// The declared type of a graph's input or output.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/tensor/shape.h"

namespace gradwire {

struct DimSpec {
  static constexpr int64_t kAny = -1;

  int64_t size = kAny;
  std::string symbol;  // Axes of any size that share a symbol must agree within a call.
};

struct TensorSpec {
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<std::vector<DimSpec>> shape;  // Absent if even the rank is open.
  // A sparse input. This spec is then that of the dense tensor that it stands for; see sparse.h.
  bool is_sparse = false;
};

TensorSpec SpecOf(const std::string& name, const TensorType& type);

inline bool HasFixedFirstAxis(const TensorSpec& spec) {
  return spec.shape && !spec.shape->empty() && spec.shape->front().size != DimSpec::kAny;
}

// "float32[N, 784]", with "?" for an unnamed open axis and "[...]" for an open rank.
std::string ToString(const TensorSpec& spec);

}  // namespace gradwire
