// Everything that the server reports to Prometheus.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/plugins/plugin.h"
#include "engine/runtime/engine.h"
#include "server/metrics/graph_metrics.h"

namespace gradwire::server {

// Thread-safe. A graph's name is a label only between AddGraph and RemoveGraph.
class Metrics {
 public:
  Metrics(std::vector<std::string> methods, std::function<PlanCacheStats()> plan_cache,
          std::vector<const Plugin*> plugins = {});

  // The result stays safe to record into after RemoveGraph, but is no longer reported.
  std::shared_ptr<GraphMetrics> AddGraph(const std::string& name);
  void RemoveGraph(const std::string& name);

  // For calls that name no graph, or one that does not exist. Their `graph` label is empty.
  GraphMetrics& no_graph() { return no_graph_; }

  // What the kept tapes now come to.
  void RecordTapes(int64_t count, int64_t bytes);

  // In Prometheus's text format.
  std::string Render() const;

 private:
  const std::vector<std::string> methods_;
  const std::function<PlanCacheStats()> plan_cache_;
  const std::vector<const Plugin*> plugins_;
  GraphMetrics no_graph_;
  std::atomic<int64_t> tapes_ = 0;
  std::atomic<int64_t> tape_bytes_ = 0;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<GraphMetrics>> graphs_;
};

}  // namespace gradwire::server
