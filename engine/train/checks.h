// The ranges of training's numeric options. Each error names its option.
#pragma once

#include <cmath>
#include <cstdint>

#include "engine/tensor/status.h"

namespace gradwire {

inline absl::Status CheckNotNegative(const char* name, double value) {
  if (value >= 0 && std::isfinite(value)) return absl::OkStatus();
  return InvalidArgument(name, " must be finite and not negative, but is ", value);
}

inline absl::Status CheckDecay(const char* name, double value) {
  if (value >= 0 && value < 1) return absl::OkStatus();
  return InvalidArgument(name, " must be at least 0 and below 1, but is ", value);
}

inline absl::Status CheckAtLeast(const char* name, int64_t value, int64_t least) {
  if (value >= least) return absl::OkStatus();
  return InvalidArgument(name, " must be at least ", least, ", but is ", value);
}

}  // namespace gradwire
