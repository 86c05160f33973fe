// The passes that a program goes through on its way to the CPU's kernels.
#pragma once

#include "absl/status/statusor.h"
#include "engine/program/program.h"

namespace gradwire {

// The same function, with the same inputs and outputs, in the form that Fuse expects.
absl::StatusOr<ProgramPtr> PrepareForFusion(ProgramPtr program);

}  // namespace gradwire
