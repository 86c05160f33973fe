// Forward-mode differentiation.
#pragma once

#include "engine/program/builder.h"

namespace gradwire {

struct Duals {
  Values primals;
  Values tangents;  // Absent where the tangent is zero.
};

// Adds `program` and its directional derivative to `builder`. The tangent outputs are built from
// the tangent inputs by linear primitives alone, so they can be transposed.
Duals Jvp(Builder& builder, const Program& program, const Duals& inputs);

// New inputs of `builder`: those of `program`, and then a tangent for each active one.
Duals DualInputs(Builder& builder, const Program& program, const Positions& active_inputs);

// A program as some transform leaves it, and the outputs of the original that the transform
// touched.
struct Transformed {
  ProgramPtr program;
  Positions outputs;

  int64_t Footprint() const { return program->Footprint(); }
};

// inputs, then tangents of the active ones -> outputs, then tangents of those that have one.
absl::StatusOr<Transformed> JvpProgram(const Program& program, const Positions& active_inputs);

// a + b, where an absent value is zero.
Value AddTerms(Value a, Value b);

}  // namespace gradwire
