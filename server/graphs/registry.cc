#include "server/graphs/registry.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "engine/tensor/status.h"

namespace gradwire::server {

absl::Status CheckGraphName(absl::string_view name) {
  constexpr size_t kMaxLength = 128;
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  if (name.empty()) return InvalidArgument("the request names no graph");
  if (name.size() > kMaxLength || !absl::ascii_isalnum(name.front()) ||
      !std::ranges::all_of(name, allowed)) {
    return InvalidArgument("a graph's name is up to ", kMaxLength,
                           " ASCII letters, digits, '_', '-' and '.', and starts with a letter or "
                           "a digit");
  }
  return absl::OkStatus();
}

Registry::Registry(int64_t max_trained_versions, Metrics& metrics,
                   std::function<void(const Graph&)> forget)
    : max_trained_versions_(max_trained_versions), metrics_(metrics), forget_(std::move(forget)) {}

absl::StatusOr<VersionPtr> Registry::Put(const std::string& name, Model model,
                                         std::shared_ptr<const ModelSource> source) {
  GW_RETURN_IF_ERROR(CheckGraphName(name));
  auto lineage = std::make_shared<Lineage>(
      std::move(source), [forget = forget_, graph = model.graph] { forget(*graph); });

  const std::scoped_lock change(change_mutex_);
  if (const auto existing = Find(name); existing.ok()) {
    return (*existing)->AddUploaded(std::move(model), std::move(lineage));
  }
  auto graph = std::make_shared<ServedGraph>(LastNumberOf(name), max_trained_versions_,
                                             metrics_.AddGraph(name));
  VersionPtr version = graph->AddUploaded(std::move(model), std::move(lineage));
  const std::scoped_lock lock(graphs_mutex_);
  graphs_.emplace(name, std::move(graph));
  last_numbers_.erase(name);
  return version;
}

absl::Status Registry::Delete(const std::string& name) {
  const std::scoped_lock change(change_mutex_);
  GW_ASSIGN_OR_RETURN(const std::shared_ptr<ServedGraph> graph, Find(name));
  {
    const std::scoped_lock lock(graphs_mutex_);
    graphs_.erase(name);
  }
  Remember(name, graph->Delete());
  metrics_.RemoveGraph(name);
  return absl::OkStatus();
}

int64_t Registry::LastNumberOf(const std::string& name) const {
  const auto found = last_numbers_.find(name);
  return found == last_numbers_.end() ? highest_forgotten_ : found->second;
}

void Registry::Remember(const std::string& name, int64_t last_number) {
  last_numbers_[name] = last_number;
  if (last_numbers_.size() <= kRememberedNames) return;
  const auto lowest =
      std::ranges::min_element(last_numbers_, {}, [](const auto& entry) { return entry.second; });
  highest_forgotten_ = std::max(highest_forgotten_, lowest->second);
  last_numbers_.erase(lowest);
}

absl::StatusOr<std::shared_ptr<ServedGraph>> Registry::Find(const std::string& name) const {
  const std::shared_lock lock(graphs_mutex_);
  if (const auto found = graphs_.find(name); found != graphs_.end()) return found->second;
  GW_RETURN_IF_ERROR(CheckGraphName(name));
  return absl::NotFoundError("there is no graph of that name");
}

std::vector<Registry::Entry> Registry::List() const {
  std::vector<Entry> entries;
  // A graph leaves the map before it loses its versions, so each one here has a latest.
  const std::shared_lock lock(graphs_mutex_);
  entries.reserve(graphs_.size());
  for (const auto& [name, graph] : graphs_) {
    entries.push_back({name, *graph->Pin(ServedGraph::kLatest)});
  }
  return entries;
}

}  // namespace gradwire::server
