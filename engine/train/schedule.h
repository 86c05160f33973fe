// The schedules of the learning rate.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "engine/train/options.h"

namespace gradwire {

absl::Status CheckSchedule(const Schedule& schedule);

// The share of the optimiser's learning rate for the step that comes after `steps` others. A cosine
// must have its total_steps.
double RateScale(const Schedule& schedule, int64_t steps);

}  // namespace gradwire
