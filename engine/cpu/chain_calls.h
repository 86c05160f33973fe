// Chooses the kernels for the instructions of a chain.
#pragma once

#include <vector>

#include "engine/cpu/step.h"

namespace gradwire::cpu {

// One kernel, which may do the work of several instructions.
struct ChainCall {
  ElementwiseKernel kernel;
  absl::Span<const ValueId> members;
  absl::Span<const ValueId> results;  // The members that it writes.
  std::vector<ValueId> operands;
  double nanoseconds = 0;
};

// The call for the first members of `rest`, which is an end of the group's chain.
ChainCall NextCall(const StepSource& source, absl::Span<const ValueId> rest);

}  // namespace gradwire::cpu
