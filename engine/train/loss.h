// The losses, as formulas.
#pragma once

#include "engine/program/builder.h"
#include "engine/train/options.h"

namespace gradwire {

// The loss of one batch: a scalar, in float32 at least. `values` holds Loss::tensor, and then the
// target if the loss takes one.
Value BatchLoss(const Loss& loss, ValueSpan values);

}  // namespace gradwire
