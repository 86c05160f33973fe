// The data on which Winograd's transforms would do more harm than rounding. A step that meets it
// convolves directly.
#pragma once

#include <cstdint>

#include "absl/types/span.h"

namespace gradwire::cpu {

// An infinity would turn into NaNs, all over its square.
bool AreFinite(absl::Span<const float> values);

// The transforms round a sum of exactly zero to either side of a ReLU's kink. Short of chance, such
// a sum needs a pixel that is zero in every channel, weights of zero, or weights of so few digits
// that terms cancel. Sizes are multiples of 16.
bool HasBlankPixel(absl::Span<const float> pixels, int64_t channels);
bool CanSumToZero(absl::Span<const float> weights);

}  // namespace gradwire::cpu
