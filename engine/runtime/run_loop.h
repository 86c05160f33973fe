// Runs a Loop node.
//
// While the types of the carried values hold and no data decides what a trip does, many trips go
// through the levels as one LoopBody. Otherwise each trip is just more programs. Once a tape has
// used half the call's memory, the remaining trips go on it as checkpoints.
#pragma once

#include "engine/graph/control.h"
#include "engine/runtime/level.h"

namespace gradwire {

// From the node's inputs to its outputs. The loop must outlive every tape in the stack.
absl::StatusOr<Vars> RunLoop(Level& level, const Loop& loop, VarSpan inputs);

}  // namespace gradwire
