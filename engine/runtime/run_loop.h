// Runs a Loop node.
//
// No level knows about loops: each trip is just more programs. Two things keep that cheap. A body
// of little work is unrolled into one program for many trips, so that the levels see few programs.
// And once a tape has used half the call's memory, the remaining trips go on it as checkpoints.
#pragma once

#include "engine/graph/control.h"
#include "engine/runtime/level.h"

namespace gradwire {

// From the node's inputs to its outputs. The loop must outlive every tape in the stack.
absl::StatusOr<Vars> RunLoop(Level& level, const Loop& loop, VarSpan inputs);

}  // namespace gradwire
