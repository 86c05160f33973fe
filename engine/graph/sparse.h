// A sparse input `S` reaches the graph as three dense ones, in coordinate form:
//
//   S            its values, [n]
//   S:indices    int64[n, rank]: the coordinates of each. Values at the same place add up.
//   S:shape      bool[0, sizes...]: no elements, but a type that carries the dense shape
//
// Operators on it become gathers and scatters, so their derivatives come free, and the gradient for
// `S` is that of its values.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace gradwire {

inline std::string SparseIndicesName(absl::string_view name) {
  return absl::StrCat(name, ":indices");
}
inline std::string SparseShapeName(absl::string_view name) { return absl::StrCat(name, ":shape"); }

}  // namespace gradwire
