// A Gradient call as one Program, for a caller that will run it elsewhere.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "engine/program/program.h"
#include "engine/runtime/engine.h"

namespace gradwire {

struct StagedGradient {
  ProgramPtr program;
  // One for each input of the program: the graph's inputs and weights that it reads, then
  // "<name>_tangent" for each tangent, then any "<of>_cotangent". Only the weights have tensors.
  std::vector<NamedTensor> inputs;
  // The value, then each derivative: its name and "_grad", or for a JVP "_tangent".
  std::vector<std::string> outputs;
};

// Only the types of the call's tensors are used, so they may be placeholders. Fails with
// FAILED_PRECONDITION if data decides a branch, a shape or the length of a loop, or a loop is long.
absl::StatusOr<StagedGradient> StageGradient(Engine& engine, const Model& model,
                                             const GradientCall& call,
                                             const std::stop_token& stop = {});

}  // namespace gradwire
