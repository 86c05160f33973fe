// Recognises the activations that exporters spell out.
#pragma once

#include "engine/program/builder.h"

namespace gradwire {

// Swish, Gelu or GeluTanh if a * b completes one, and otherwise an absent value.
Value MatchActivation(Value a, Value b);

}  // namespace gradwire
