#include "engine/plugins/plugin.h"

#include <utility>

#include "engine/tensor/status.h"

namespace gradwire {

Plugin::Plugin(PluginConfig config)
    : thread_(DeviceThread::Start()),
      driver_(std::make_shared<Driver>(std::move(config), thread_)) {}

absl::StatusOr<std::unique_ptr<Plugin>> Plugin::Load(PluginConfig config) {
  std::unique_ptr<Plugin> plugin(new Plugin(std::move(config)));
  GW_RETURN_IF_ERROR(plugin->Use(
      Pace::kCompile, [](Driver& driver, const auto& /*abandoned*/) { return driver.Open(); }));
  return plugin;
}

Plugin::~Plugin() {
  const auto close = [](Driver& driver, const auto& /*abandoned*/) {
    driver.Close();
    return absl::OkStatus();
  };
  Use(Pace::kRun, close).IgnoreError();  // A device that hangs stays open.
  thread_->Stop();
}

absl::Status Plugin::Use(Pace pace, Job job, const std::stop_token& stop) {
  const auto with_driver = [driver = driver_, job = std::move(job)](const auto& abandoned) {
    return job(*driver, abandoned);
  };
  const DeviceThread::Seconds limit = driver_->config().timeout * (pace == Pace::kRun ? 1 : 10);
  absl::Status status = thread_->Run(with_driver, limit, stop);
  if (status.ok() || absl::IsUnimplemented(status) || absl::IsCancelled(status)) return status;
  ++counters().errors;
  return Within(status, "device '", name(), "'");
}

void Plugin::Note(uint64_t owner, bool allow_float16, const std::vector<Placement>& placements) {
  constexpr size_t kMaxForAGraph = 10'000;  // A refusal may name a shape, and those are endless.
  const std::scoped_lock lock(mutex_);
  std::set<Placement>& known = placements_[{owner, allow_float16}];
  for (const Placement& placement : placements) {
    if (known.size() < kMaxForAGraph) known.insert(placement);
  }
}

std::set<Placement> Plugin::PlacementsOf(uint64_t owner, bool allow_float16) const {
  const std::scoped_lock lock(mutex_);
  const auto found = placements_.find({owner, allow_float16});
  return found != placements_.end() ? found->second : std::set<Placement>();
}

void Plugin::Forget(uint64_t owner) {
  const std::scoped_lock lock(mutex_);
  for (const bool allow_float16 : {false, true}) placements_.erase({owner, allow_float16});
}

}  // namespace gradwire
