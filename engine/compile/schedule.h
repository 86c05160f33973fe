// Improves the order that Fuse gives.
#pragma once

#include <vector>

#include "engine/compile/fusion.h"

namespace gradwire {

// Moves each group that only writes outputs as far forward as it can go. An optimiser's update then
// follows its layer's backward pass, finds the operands in cache and lets them die early. It stays
// behind the other readers of its input tensors, so that it can still overwrite them.
std::vector<Group> WriteOutputsEarly(const Program& program, std::vector<Group> groups);

}  // namespace gradwire
