// The optimisers. Each is a formula, whose numbers are run-time coefficients: a new learning rate
// or step count never recompiles it.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "engine/program/builder.h"
#include "engine/runtime/plan_cache.h"
#include "engine/train/options.h"

namespace gradwire {

absl::Status CheckOptimizer(const Optimizer& optimizer);

// How many tensors of state each weight has. They start as zeros.
int MomentCount(const Optimizer& optimizer);

// For a weight's step number `step`, counted from 1, with the learning rate scaled by the schedule.
// Their count does not depend on those two.
using Coefficients = absl::InlinedVector<double, 8>;
Coefficients StepCoefficients(const Optimizer& optimizer, double rate_scale, int64_t step);

// `state` is a weight and then its moments, and so is the result.
Values Update(const Optimizer& optimizer, ValueSpan state, Value gradient, ValueSpan coefficients);

// Adds all that the formula depends on.
void AddToKey(const Optimizer& optimizer, CacheKey& key);

}  // namespace gradwire
