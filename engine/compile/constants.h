// Does ahead of any run the work that needs no input, such as making a mask or a list of indices.
#pragma once

#include "absl/functional/function_ref.h"
#include "engine/compile/device.h"

namespace gradwire {

// Replaces small values that depend on constants alone with what `compile` computes for them. Work
// that is long, or fails, is left for the run.
absl::StatusOr<ProgramPtr> FoldConstants(
    ProgramPtr program, absl::FunctionRef<std::unique_ptr<const Plan>(const ProgramPtr&)> compile);

}  // namespace gradwire
