// Recognises the normalisations that exporters spell out.
#pragma once

#include "engine/program/builder.h"

namespace gradwire {

// A Normalize if `a op b` completes one, and otherwise an absent value. `op` is kMul or kDiv.
Value MatchNormalization(Op op, Value a, Value b);

}  // namespace gradwire
