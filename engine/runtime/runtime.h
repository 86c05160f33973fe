// Turns computations into plans, and owns what they run on.
#pragma once

#include <memory>
#include <vector>

#include "engine/compile/device.h"
#include "engine/runtime/engine.h"
#include "engine/runtime/level.h"
#include "engine/runtime/plan_cache.h"

namespace gradwire {

// Host code over a Level, such as "run this route under a tape, then go backward". It is written
// once, whether it ends up staged or interpreted.
struct Computation {
  Level::Function body;  // Owns all that it refers to.
  std::vector<TensorType> argument_types;
  std::vector<Donation> donations;
  uint64_t owner = 0;        // See PlanCache::Insert.
  int64_t body_bytes = 0;    // Roughly what the body holds.
  bool is_evaluate = false;  // See CompileOptions.
};

// Thread-safe, and outlives its plans.
class Runtime {
 public:
  static absl::StatusOr<std::unique_ptr<Runtime>> Create(const EngineOptions& options);

  // If the types of its arguments settle all that a computation does, it is staged into one Program
  // and compiled, so that fusion and memory planning see all of it. Any other is interpreted at
  // each run, with a cached plan for each of its programs.
  absl::StatusOr<std::shared_ptr<const Plan>> Prepare(Computation computation,
                                                      const std::stop_token& stop = {});

  // Runs a formula once on the host, with its plan cached. See Level::Apply.
  absl::StatusOr<std::vector<Tensor>> Apply(const CacheKey& key, uint64_t owner,
                                            absl::Span<const Tensor> arguments,
                                            Level::Formula formula);

  // For an EagerLevel.
  CallContext NewContext(uint64_t owner, std::stop_token stop);

  Device& device() { return *device_; }
  PlanCache& cache() { return cache_; }
  const EngineInfo& info() const { return info_; }

 private:
  Runtime(const EngineOptions& options, std::shared_ptr<Device> device, EngineInfo info);

  EngineOptions options_;
  EngineInfo info_;
  std::shared_ptr<Device> device_;
  PlanCache cache_;
};

// `result`, or a copy of it if it is one of `inputs` or a constant, which are not the caller's to
// keep or write.
absl::StatusOr<Tensor> UnsharedWith(absl::Span<const Tensor* const> inputs, const Tensor& result);

}  // namespace gradwire
