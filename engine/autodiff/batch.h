// Runs a program on many values at once, as one program: the directions of a Jacobian become the
// rows of its matrix products.
#pragma once

#include "engine/autodiff/jvp.h"

namespace gradwire {

// The `batched` inputs gain a first axis of `size`, and so do the outputs that depend on them.
absl::StatusOr<Transformed> Batch(const Program& program, const Positions& batched, int64_t size);

}  // namespace gradwire
