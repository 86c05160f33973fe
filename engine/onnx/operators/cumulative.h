// Running totals, for the operators that count with them.
#pragma once

#include "engine/program/ops.h"

namespace gradwire {

// Each element plus all those before it along `axis`, which is in [0, rank).
Value CumSum(Value x, int axis);

}  // namespace gradwire
