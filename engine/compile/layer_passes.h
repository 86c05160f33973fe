// What the compiler knows about the layers of transformers.
#pragma once

#include "absl/status/statusor.h"
#include "engine/program/program.h"

namespace gradwire {

// The last rewrite before fusion. Nothing differentiates or exports its result.
absl::StatusOr<ProgramPtr> FuseLayers(ProgramPtr program);

// Whether the step of a layer or a ScatterAdd can run a chain on its rows, as a MatMul's does.
bool LayerTakesEpilogue(const Program& program, const Instruction& anchor);

}  // namespace gradwire
