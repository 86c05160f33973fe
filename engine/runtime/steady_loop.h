// Makes a LoopBody of a trip that keeps the types of its carried values.
#pragma once

#include "absl/status/statusor.h"
#include "engine/program/loop_body.h"

namespace gradwire {

struct SteadyLoop {
  // From the arguments of the first trip to those of the body. It does all the work that would be
  // the same in every trip.
  Routine start;
  LoopBody body;
  // For each carried value of the trip, its position among those of the body, or kUnchanged.
  Positions carried;
  static constexpr int32_t kUnchanged = -1;

  int64_t Footprint() const { return start.Footprint() + body.program->Footprint(); }
};

// `trip` takes its number, the carried values and any others. It gives a condition, the carried
// values, and the scan outputs with a first axis of size 1.
absl::StatusOr<SteadyLoop> MakeSteadyLoop(const Routine& trip, int32_t carried);

}  // namespace gradwire
