#include "engine/cpu/winograd_guards.h"

#include <bit>
#include <cmath>

#include "engine/cpu/kernels/reduce.h"

namespace gradwire::cpu {
namespace {

constexpr size_t kGroup = 16;  // A fixed length, for the compiler to vectorise.

// `count` is a multiple of kGroup.
bool AreZeros(const float* values, size_t count) {
  for (const float* const end = values + count; values != end; values += kGroup) {
    uint32_t bits = 0;
    for (size_t i = 0; i < kGroup; ++i) bits |= std::bit_cast<uint32_t>(values[i]);
    if (bits << 1 != 0) return false;
  }
  return true;
}

}  // namespace

bool AreFinite(absl::Span<const float> values) {
  float total = 0;
  FindReduceKernel(Op::kReduceSum, DType::kFloat32)(
      reinterpret_cast<const std::byte*>(values.data()), {1, std::ssize(values), 1, 1},
      reinterpret_cast<std::byte*>(&total));
  return std::isfinite(total);
}

bool HasBlankPixel(absl::Span<const float> pixels, int64_t channels) {
  for (size_t first = 0; first < pixels.size(); first += channels) {
    if (AreZeros(&pixels[first], channels)) return true;
  }
  return false;
}

bool CanSumToZero(absl::Span<const float> weights) {
  constexpr uint32_t kLowDigits = 0xfff;
  uint32_t zeros = 0;
  uint32_t digits = 0;
  for (size_t first = 0; first < weights.size(); first += kGroup) {
    for (size_t i = 0; i < kGroup; ++i) {
      const auto bits = std::bit_cast<uint32_t>(weights.data()[first + i]);
      zeros |= bits << 1 == 0 ? 1 : 0;
      digits |= bits;
    }
  }
  return zeros != 0 || (digits & kLowDigits) == 0;
}

}  // namespace gradwire::cpu
