// Does ahead of any run the work that needs no input, such as making a mask or a list of indices.
#pragma once

#include "absl/functional/function_ref.h"
#include "engine/compile/device.h"

namespace gradwire {

// Replaces the small values that depend on constants alone with what `compile` computes for them.
// If that work is long in all, or any of it fails, all is left for the run.
absl::StatusOr<ProgramPtr> FoldConstants(
    ProgramPtr program, absl::FunctionRef<std::unique_ptr<const Plan>(const ProgramPtr&)> compile);

}  // namespace gradwire
