// The engines that calls compute on: for each device, one that serves and one that trains.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/plugins/plugin.h"
#include "engine/runtime/engine.h"
#include "gradwire/v1/gradwire.pb.h"

namespace gradwire::server {

// Thread-safe.
class Engines {
 public:
  static constexpr const char* kCpu = "cpu";

  struct Options {
    EngineOptions engine;
    std::vector<PluginConfig> plugins;
    v1::DeviceChoice default_choice;
  };
  static absl::StatusOr<std::unique_ptr<Engines>> Create(const Options& options);
  ~Engines();

  struct Pair {
    v1::DeviceChoice choice;
    Plugin* plugin;  // Null for the CPU.
    std::unique_ptr<Engine> serving;
    std::unique_ptr<Engine> training;  // Its threads give way to those that serve.
  };
  // The default for a choice that names no device, or one that is not loaded.
  const Pair& For(const v1::DeviceChoice& choice) const;
  // NOT_FOUND for one that is not loaded.
  absl::Status Check(const v1::DeviceChoice& choice) const;

  EngineInfo cpu_info() const { return pairs_[0].serving->info(); }
  std::vector<std::string> devices() const;
  const std::vector<std::unique_ptr<Plugin>>& plugins() const { return plugins_; }
  PlanCacheStats plan_cache_stats() const;
  void Forget(const Graph& graph) const;

 private:
  Engines() = default;
  absl::Status AddCpu(const EngineOptions& options);
  absl::Status AddPlugin(const PluginConfig& config, const EngineOptions& options);
  const Pair* Find(const v1::DeviceChoice& choice) const;

  std::vector<std::unique_ptr<Plugin>> plugins_;
  std::vector<Pair> pairs_;  // The CPU's is first, and lends its devices to the others.
  const Pair* default_ = nullptr;
};

}  // namespace gradwire::server
