// For devices that store float16 but do not compute in it.
#pragma once

#include "absl/status/statusor.h"
#include "engine/program/program.h"

namespace gradwire {

// The same program with float32 in place of each float16 intermediate. Inputs and outputs keep
// their types, and an explicit Cast to float16 still rounds.
absl::StatusOr<ProgramPtr> WidenFloat16(ProgramPtr program);

}  // namespace gradwire
