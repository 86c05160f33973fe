// Finds the values whose last bit can change a result by much more than that.
#pragma once

#include <vector>

#include "engine/program/program.h"

namespace gradwire {

// What must be exact in a value because it leads to a decision. Each includes the one before it.
enum class Exactness : uint8_t {
  kNothing,
  kZeros,  // Before the kink of a ReLU: zeros must give zeros.
  // Before a comparison or a max-pool's derivative: equal inputs, such as an image's flat
  // background, must give equal results.
  kTies,
};

// By ValueId.
std::vector<Exactness> FindExactness(const Program& program);

}  // namespace gradwire
