// The graphs that the server holds, by name.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/graphs/served_graph.h"
#include "server/metrics/metrics.h"

namespace gradwire::server {

// Names that pass are safe as they are in a metric's label, a log line or a file name.
absl::Status CheckGraphName(absl::string_view name);

// Thread-safe. Its errors do not name the graph: the caller adds that.
class Registry {
 public:
  // How many deleted graphs go on from their own last version number when they are put again.
  static constexpr size_t kRememberedNames = 4096;

  // `forget` is called for each uploaded Graph once nothing can use it again, on any thread. What
  // it refers to must outlive every version.
  Registry(int64_t max_trained_versions, Metrics& metrics,
           std::function<void(const Graph&)> forget);

  // Adds `model` as the next version of `name`, creating the graph if need be.
  absl::StatusOr<VersionPtr> Put(const std::string& name, Model model,
                                 std::shared_ptr<const ModelSource> source = nullptr);
  absl::Status Delete(const std::string& name);

  absl::StatusOr<std::shared_ptr<ServedGraph>> Find(const std::string& name) const;

  struct Entry {
    std::string name;
    VersionPtr latest;
  };
  // Sorted by name.
  std::vector<Entry> List() const;

 private:
  // These need `change_mutex_`.
  int64_t LastNumberOf(const std::string& name) const;
  void Remember(const std::string& name, int64_t last_number);

  const int64_t max_trained_versions_;
  Metrics& metrics_;
  const std::function<void(const Graph&)> forget_;

  // Put and Delete hold this throughout, and `graphs_mutex_` only while they change the map.
  std::mutex change_mutex_;
  // Of deleted graphs, so that a client never mistakes a new version for one that it knew.
  std::map<std::string, int64_t> last_numbers_;
  int64_t highest_forgotten_ = 0;  // Every other new graph goes on from here.

  mutable std::shared_mutex graphs_mutex_;
  std::map<std::string, std::shared_ptr<ServedGraph>> graphs_;
};

}  // namespace gradwire::server
