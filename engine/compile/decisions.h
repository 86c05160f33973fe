// Finds the values whose last bit can change a result by much more than that.
#pragma once

#include <vector>

#include "engine/program/program.h"

namespace gradwire {

// For each value, whether it leads to a decision: a comparison, the side of a kink, or where a
// max-pool's derivative goes. Equal inputs, such as an image's flat background, must then give
// equal results, and zeros must give zeros.
std::vector<bool> FindDecidingValues(const Program& program);

}  // namespace gradwire
