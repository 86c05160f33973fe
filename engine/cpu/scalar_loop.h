// A loop whose whole body is scalar code.
#pragma once

#include <memory>

#include "engine/compile/device.h"

namespace gradwire::cpu {

// Null unless the body is all scalar work, and little of it.
absl::StatusOr<std::unique_ptr<const LoopPlan>> CompileScalarLoop(const LoopBody& body);

}  // namespace gradwire::cpu
