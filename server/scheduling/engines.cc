#include "server/scheduling/engines.h"

#include <algorithm>
#include <future>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/plugins/plugin_device.h"
#include "engine/runtime/runtime.h"
#include "server/scheduling/background.h"

namespace gradwire::server {

absl::StatusOr<std::unique_ptr<Engines>> Engines::Create(const Options& options) {
  std::unique_ptr<Engines> engines(new Engines());
  GW_RETURN_IF_ERROR(engines->AddCpu(options.engine));
  for (const PluginConfig& config : options.plugins) {
    GW_RETURN_IF_ERROR(engines->AddPlugin(config, options.engine));
  }
  GW_RETURN_IF_ERROR(engines->Check(options.default_choice));
  engines->default_ = engines->Find(options.default_choice);
  return engines;
}

// From the last back, as each may use what came before it.
Engines::~Engines() {
  while (!pairs_.empty()) pairs_.pop_back();
}

absl::Status Engines::AddCpu(const EngineOptions& options) {
  Pair& pair = pairs_.emplace_back();
  pair.choice.set_device(kCpu);
  GW_ASSIGN_OR_RETURN(pair.serving, Engine::Create(options));
  const auto in_background = [&] {
    MoveThisThreadToBackground();
    return Engine::Create(options);
  };
  GW_ASSIGN_OR_RETURN(pair.training, std::async(std::launch::async, in_background).get());
  return absl::OkStatus();
}

absl::Status Engines::AddPlugin(const PluginConfig& config, const EngineOptions& options) {
  GW_ASSIGN_OR_RETURN(std::unique_ptr<Plugin> loaded, Plugin::Load(config));
  Plugin& plugin = *plugins_.emplace_back(std::move(loaded));
  for (const bool allow_float16 : {false, true}) {
    const auto beside = [&](Engine& cpu) {
      EngineOptions own = options;
      own.device =
          std::make_shared<PluginDevice>(Sides{plugin, cpu.runtime().device(), allow_float16});
      return Engine::Create(own);
    };
    Pair pair{.plugin = &plugin};
    pair.choice.set_device(config.name);
    pair.choice.set_allow_float16(allow_float16);
    GW_ASSIGN_OR_RETURN(pair.serving, beside(*pairs_[0].serving));
    GW_ASSIGN_OR_RETURN(pair.training, beside(*pairs_[0].training));
    pairs_.push_back(std::move(pair));
  }
  return absl::OkStatus();
}

const Engines::Pair* Engines::Find(const v1::DeviceChoice& choice) const {
  const auto found = std::ranges::find_if(pairs_, [&](const Pair& pair) {
    return pair.choice.device() == choice.device() &&
           (pair.plugin == nullptr || pair.choice.allow_float16() == choice.allow_float16());
  });
  return found != pairs_.end() ? &*found : nullptr;
}

const Engines::Pair& Engines::For(const v1::DeviceChoice& choice) const {
  const Pair* const chosen = choice.device().empty() ? nullptr : Find(choice);
  return chosen != nullptr ? *chosen : *default_;
}

absl::Status Engines::Check(const v1::DeviceChoice& choice) const {
  if (Find(choice) != nullptr) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat("there is no device '", choice.device(),
                                          "' (devices: ", absl::StrJoin(devices(), ", "), ")"));
}

std::vector<std::string> Engines::devices() const {
  std::vector<std::string> names = {kCpu};
  for (const std::unique_ptr<Plugin>& plugin : plugins_) names.push_back(plugin->name());
  return names;
}

PlanCacheStats Engines::plan_cache_stats() const {
  PlanCacheStats total;
  for (const Pair& pair : pairs_) {
    for (const Engine* engine : {pair.serving.get(), pair.training.get()}) {
      const auto [hits, misses, entries, bytes] = engine->plan_cache_stats();
      total = {total.hits + hits, total.misses + misses, total.entries + entries,
               total.bytes + bytes};
    }
  }
  return total;
}

void Engines::Forget(const Graph& graph) const {
  for (const Pair& pair : pairs_) {
    pair.serving->Forget(graph);
    pair.training->Forget(graph);
  }
  for (const std::unique_ptr<Plugin>& plugin : plugins_) {
    plugin->Forget(graph.id());
    if (graph.training().graph != nullptr) plugin->Forget(graph.training().graph->id());
  }
}

}  // namespace gradwire::server
