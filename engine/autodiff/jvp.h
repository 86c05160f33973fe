// Forward-mode differentiation. With transpose.cc, this holds every derivative the engine knows.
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

// a + b, where an absent value is zero.
Value AddTerms(Value a, Value b);

}  // namespace gradwire
