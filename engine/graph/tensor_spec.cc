#include "engine/graph/tensor_spec.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace gradwire {

TensorSpec SpecOf(const std::string& name, const TensorType& type) {
  TensorSpec spec{name, type.dtype, std::vector<DimSpec>()};
  for (const int64_t size : type.shape) spec.shape->push_back({size});
  return spec;
}

std::string ToString(const TensorSpec& spec) {
  if (!spec.shape) return absl::StrCat(Name(spec.dtype), "[...]");
  const auto append = [](std::string* text, const DimSpec& dim) {
    if (dim.size != DimSpec::kAny) return absl::StrAppend(text, dim.size);
    absl::StrAppend(text, dim.symbol.empty() ? "?" : dim.symbol);
  };
  return absl::StrCat(Name(spec.dtype), "[", absl::StrJoin(*spec.shape, ", ", append), "]");
}

}  // namespace gradwire
