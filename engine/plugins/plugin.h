// A device that a shared library provides.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/plugins/driver.h"

namespace gradwire {

// Where one operation runs.
struct Placement {
  std::string node;       // That it came from. Empty for none.
  std::string operation;  // The name of a primitive.
  std::string refusal;    // Why it runs on the CPU. Empty if it runs on the device.

  auto operator<=>(const Placement&) const = default;
};

// Thread-safe. It must outlive its plans.
class Plugin {
 public:
  static absl::StatusOr<std::unique_ptr<Plugin>> Load(PluginConfig config);
  ~Plugin();

  const std::string& name() const { return driver_->config().name; }
  const DeviceTraits& traits() const { return driver_->traits(); }
  DeviceCounters& counters() const { return driver_->counters(); }

  // Runs a job on the device's thread. See DeviceThread::Job. An error names the device, and is
  // counted, unless it is UNIMPLEMENTED or CANCELLED.
  using Job = std::function<absl::Status(Driver&, const std::stop_token& abandoned)>;
  enum class Pace : uint8_t { kRun, kCompile };
  absl::Status Use(Pace pace, Job job, const std::stop_token& stop = {});

  // What the programs of each graph have been found to do, by Graph::id.
  void Note(uint64_t owner, bool allow_float16, const std::vector<Placement>& placements);
  std::set<Placement> PlacementsOf(uint64_t owner, bool allow_float16) const;
  void Forget(uint64_t owner);

 private:
  explicit Plugin(PluginConfig config);

  const std::shared_ptr<DeviceThread> thread_;
  const std::shared_ptr<Driver> driver_;

  mutable std::mutex mutex_;
  std::map<std::pair<uint64_t, bool>, std::set<Placement>> placements_;
};

}  // namespace gradwire
