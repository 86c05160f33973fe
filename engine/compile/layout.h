// Keeps images in the layout that windows compute in.
#pragma once

#include "absl/status/statusor.h"
#include "engine/program/program.h"

namespace gradwire {

// Operators transpose an image to channels-last and back around each window. This moves the second
// transposition down through whatever works in any layout, until it meets the first one of the
// next window and the two cancel.
absl::StatusOr<ProgramPtr> SinkImageTransposes(ProgramPtr program);

}  // namespace gradwire
