// Reverse mode, in two steps: linearise a program, then transpose its linear part.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/program/program.h"

namespace gradwire {

// Positions among the inputs or outputs of a program, ascending.
using Positions = std::vector<int32_t>;

struct Linearization {
  // inputs -> outputs, then the residuals that the derivative needs besides.
  ProgramPtr forward;
  // What `linear` needs from a run of `forward`, as positions among its inputs followed by its
  // outputs.
  Positions saved;
  // saved values, then tangents of the active inputs -> tangents of the active outputs.
  ProgramPtr linear;
  // The outputs that vary with an active input.
  Positions active_outputs;

  int64_t Footprint() const { return forward->Footprint() + linear->Footprint(); }
};

absl::StatusOr<Linearization> Linearize(const Program& program, const Positions& active_inputs);

struct Transposition {
  // saved values, then the given cotangents -> cotangents of the reached tangent inputs.
  ProgramPtr program;
  // The tangent inputs whose cotangents are not zero.
  Positions reached;

  int64_t Footprint() const { return program->Footprint(); }
};

// `given` are the outputs of `linearization.linear` that have a cotangent.
absl::StatusOr<Transposition> TransposeLinear(const Linearization& linearization,
                                              const Positions& given);

}  // namespace gradwire
