// Matrix products of any numbers.
#pragma once

#include "engine/program/ops.h"

namespace gradwire {

// MatMul, for integers too. Their product is exact, and wraps in their dtype.
Value NumberMatMul(Value a, Value b, bool transpose_a = false, bool transpose_b = false);

}  // namespace gradwire
