// Turns computations into plans, and owns what they run on.
#pragma once

#include <functional>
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
  std::function<absl::StatusOr<Vars>(Level&, VarSpan)> body;  // Owns all that it refers to.
  std::vector<TensorType> argument_types;
  // True if the body never looks at the contents of a Var.
  bool is_static = false;
  std::vector<Donation> donations;
  uint64_t owner = 0;  // See PlanCache::Insert.
};

// Thread-safe, and outlives its plans.
class Runtime {
 public:
  static absl::StatusOr<std::unique_ptr<Runtime>> Create(const EngineOptions& options);

  // A static computation is staged into one Program and compiled, so that fusion and memory
  // planning see all of it. Any other is interpreted at each run, with a cached plan for each of
  // its programs.
  absl::StatusOr<std::shared_ptr<const Plan>> Prepare(Computation computation);

  // Runs a formula once, with its plan cached. See Level::Apply.
  absl::StatusOr<std::vector<Tensor>> Apply(const CacheKey& key, uint64_t owner,
                                            absl::Span<const Tensor> arguments,
                                            Level::Formula formula);

  PlanCache& cache() { return cache_; }
  const EngineInfo& info() const { return info_; }

 private:
  class EagerLevel;
  class InterpretedPlan;

  Runtime(const EngineOptions& options, std::unique_ptr<Device> device, EngineInfo info);
  absl::StatusOr<std::shared_ptr<const Plan>> Compile(ProgramPtr program,
                                                      absl::Span<const Donation> donations);

  int64_t max_call_bytes_;
  EngineInfo info_;
  std::unique_ptr<Device> device_;
  PlanCache cache_;
};

}  // namespace gradwire
