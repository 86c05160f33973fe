// Once a program is to be run and not differentiated, its derivative rules mean nothing.
#pragma once

#include "absl/status/statusor.h"
#include "engine/program/program.h"

namespace gradwire {

// The same program with each Override replaced by its value. The simplifier can add one, for a
// squared root, so this must also come after the last pass that builds a program.
absl::StatusOr<ProgramPtr> DropOverrides(ProgramPtr program);

}  // namespace gradwire
