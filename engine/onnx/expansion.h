// What the steps of an import share as they add to a model: fresh names, and limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "engine/onnx/model_file.h"
#include "engine/tensor/status.h"

namespace gradwire {

// Of subgraphs, custom rules and Gradient nodes within each other. The runtime recurses on each.
inline constexpr int kMaxNesting = 24;

inline absl::Status NestedTooDeep() {
  return absl::ResourceExhaustedError(
      absl::StrCat("subgraphs and Gradient nodes are nested more than ", kMaxNesting, " deep"));
}

class UniqueNames {
 public:
  // `wanted` itself the first time, and then "wanted#2" and so on.
  std::string Fresh(const std::string& wanted) {
    std::string name = wanted;
    while (!last_suffix_.try_emplace(name, 1).second) {
      name = absl::StrCat(wanted, "#", ++last_suffix_[wanted]);
    }
    return name;
  }

 private:
  absl::flat_hash_map<std::string, int64_t> last_suffix_;
};

// What a copy takes. Tensors and graphs are shared.
inline size_t BytesOf(const Attribute& attribute) {
  size_t bytes = sizeof(Attribute);
  if (const auto* text = std::get_if<std::string>(&attribute)) bytes += text->size();
  if (const auto* list = std::get_if<Dims>(&attribute)) bytes += list->size() * sizeof(int64_t);
  if (const auto* list = std::get_if<std::vector<float>>(&attribute)) {
    bytes += list->size() * sizeof(float);
  }
  if (const auto* list = std::get_if<Strings>(&attribute)) {
    for (const std::string& text : *list) bytes += sizeof(std::string) + text.size();
  }
  return bytes;
}

// Calls, Scan and Gradient nodes stand for other nodes, so a small file can make a huge graph.
class ExpansionBudget {
 public:
  // Roughly what each takes in memory, besides its text.
  static constexpr size_t kNodeBytes = 256;
  static constexpr size_t kNameBytes = 32;

  absl::Status Spend(size_t bytes) {
    spent_ += bytes;
    if (spent_ <= kMaxBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        "function calls, Scan and Gradient nodes expand to more than ", kMaxBytes >> 20, " MiB"));
  }

 private:
  static constexpr size_t kMaxBytes = size_t{128} << 20;

  size_t spent_ = 0;
};

}  // namespace gradwire
