// The optimisers. Each is a formula, whose numbers are run-time coefficients: a new learning rate
// or step count never recompiles it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/program/builder.h"
#include "engine/runtime/plan_cache.h"
#include "engine/train/options.h"

namespace gradwire {

absl::Status CheckOptimizer(const Optimizer& optimizer);

// A name for each tensor of state that a weight has. They start as zeros. Stores keep these names.
std::vector<std::string> MomentNames(const Optimizer& optimizer);

// For a weight's step number `step`, counted from 1, with the learning rate scaled by the schedule.
// Their count does not depend on those two.
using Coefficients = absl::InlinedVector<double, 10>;
Coefficients StepCoefficients(const Optimizer& optimizer, double rate_scale, int64_t step);

struct WeightUpdate {
  ValueSpan state;  // A weight, and then its moments.
  ValueSpan coefficients;
  Value gradient;
};

// The new state of each weight in turn. Clipping by norm takes their gradients together.
Values Update(const Optimizer& optimizer, std::vector<WeightUpdate> updates);

// Adds all that the formula depends on.
void AddToKey(const Optimizer& optimizer, CacheKey& key);

}  // namespace gradwire
