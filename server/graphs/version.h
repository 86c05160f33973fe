// One version of a graph, and what it shares with its relatives.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "engine/graph/graph.h"
#include "server/graphs/turn_queue.h"

namespace gradwire {
struct ModelSource;
}

namespace gradwire::server {

// Shared by an uploaded version and all that are trained from it, which have one Graph.
class Lineage {
 public:
  // `release` runs once the last of those versions is gone, when no call can be using the graph.
  Lineage(std::shared_ptr<const ModelSource> source, std::function<void()> release)
      : source_(std::move(source)), release_(std::move(release)) {}
  Lineage(const Lineage&) = delete;
  Lineage& operator=(const Lineage&) = delete;
  ~Lineage() { release_(); }

  // What an export needs of the uploaded file.
  const ModelSource& source() const { return *source_; }

  // Held by whoever is training the next version.
  TurnQueue& turns() { return turns_; }

  // A lineage ends, and can gain no more versions, when its graph is replaced or deleted.
  void End() { end_.request_stop(); }
  std::stop_token ended() const { return end_.get_token(); }

 private:
  std::shared_ptr<const ModelSource> source_;
  std::function<void()> release_;
  TurnQueue turns_;
  std::stop_source end_;
};

struct Version {
  int64_t number = 0;
  std::chrono::system_clock::time_point create_time;
  Model model;
  std::shared_ptr<Lineage> lineage;

  // Left as they are in an uploaded version.
  int64_t parent = 0;
  int64_t steps = 0;  // Since the upload.
  std::optional<double> loss;

  bool trained() const { return parent != 0; }
};

// Holding one pins the version: it stays whole even after its graph drops it or is deleted.
using VersionPtr = std::shared_ptr<const Version>;

}  // namespace gradwire::server
