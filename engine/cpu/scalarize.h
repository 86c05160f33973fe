// Compiles tiny instructions to scalar code. An element is a register, so instructions that only
// move elements cost nothing at run time.
#pragma once

#include "engine/cpu/scalar_code.h"

namespace gradwire::cpu {

struct ScalarResult {
  ValueId value;
  Location to;
};

// The instructions must be scalar work (see scalar_work.h). What else they read is at `locations`.
ScalarCode Scalarize(const Program& program, absl::Span<const ValueId> instructions,
                     absl::Span<const Location> locations, absl::Span<const ScalarResult> results);

}  // namespace gradwire::cpu
