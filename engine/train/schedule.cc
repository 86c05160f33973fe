#include "engine/train/schedule.h"

#include <cmath>
#include <numbers>

#include "engine/train/checks.h"

namespace gradwire {

absl::Status CheckSchedule(const Schedule& schedule) {
  GW_RETURN_IF_ERROR(CheckAtLeast("warmup_steps", schedule.warmup_steps, 0));
  GW_RETURN_IF_ERROR(CheckAtLeast("the schedule's total_steps", schedule.total_steps, 0));
  if (schedule.kind != Schedule::Kind::kStep) return absl::OkStatus();
  GW_RETURN_IF_ERROR(CheckAtLeast("the step schedule's `every`", schedule.every, 1));
  return CheckNotNegative("the step schedule's factor", schedule.factor);
}

double RateScale(const Schedule& schedule, int64_t steps) {
  const auto ratio = [](int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  if (steps < schedule.warmup_steps) return ratio(steps + 1, schedule.warmup_steps);
  const int64_t after_warmup = steps - schedule.warmup_steps;
  if (schedule.kind == Schedule::Kind::kStep) {
    const int64_t drops = after_warmup / schedule.every;
    return std::pow(schedule.factor, drops);
  }
  if (schedule.kind == Schedule::Kind::kConstant) return 1;
  if (steps >= schedule.total_steps) return 0;
  const double done = ratio(after_warmup, schedule.total_steps - schedule.warmup_steps);
  return (1 + std::cos(std::numbers::pi * done)) / 2;
}

}  // namespace gradwire
