// What each fused element-wise primitive means in simpler ones. The decomposition supplies the
// derivatives that have no kernel of their own, and is the reference that the kernel is tested on.
#pragma once

#include <numbers>

#include "engine/program/builder.h"

namespace gradwire {

inline constexpr double kGeluTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double kGeluTanhCubic = 0.044715;

// An absent value for a primitive that has none. The result may need broadcasting.
Value Decompose(Op op, ValueSpan operands);

}  // namespace gradwire
