// Cuts a program under construction in two.
#pragma once

#include "absl/functional/function_ref.h"
#include "engine/program/builder.h"

namespace gradwire {

// The values that the `inside` part of the computation of `outputs` reads from the rest, in order.
// Constants and broadcasts count as inside, since they are cheaper to repeat than to hand over.
Values Frontier(ValueSpan outputs, absl::FunctionRef<bool(Value)> inside);

}  // namespace gradwire
