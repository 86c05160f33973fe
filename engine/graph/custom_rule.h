// A derivative that a model gives for one of its own functions.
#pragma once

#include "engine/graph/control.h"

namespace gradwire {

// `outputs`, which were computed from `inputs`, with the derivative that `backward` gives. That
// takes the inputs and then a cotangent for each output, and returns a cotangent for each input;
// any for an integer input is ignored. Higher orders differentiate `backward` itself.
Values WithBackward(const Subgraph& backward, ValueSpan inputs, ValueSpan outputs);

}  // namespace gradwire
