// bfloat16, the upper half of a float32. Clang, which lints this, has no std::bfloat16_t.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace gradwire {

// A float that rounds to the same 16-bit float as `x` does. Rounding to nearest could land on a tie
// that `x` was not on, so this rounds to odd: the last bit kept is set if any that follow it is.
constexpr float RoundToOdd(double x) {
  constexpr int kDroppedBits =
      std::numeric_limits<double>::digits - std::numeric_limits<float>::digits;
  constexpr uint64_t kDropped = (uint64_t{1} << kDroppedBits) - 1;
  const auto bits = std::bit_cast<uint64_t>(x);
  return static_cast<float>(
      std::bit_cast<double>((bits | ((bits & kDropped) + kDropped)) & ~kDropped));
}

class BFloat16 {
 public:
  BFloat16() = default;
  // Rounds to nearest, and a tie to even.
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  constexpr explicit BFloat16(Number x)
      : bits_(Rounded(std::is_same_v<Number, float> ? static_cast<float>(x)
                                                    : RoundToOdd(static_cast<double>(x)))) {}

  constexpr explicit(false) operator float() const {
    return std::bit_cast<float>(uint32_t{bits_} << 16);
  }

 private:
  static constexpr uint16_t Rounded(float x) {
    const auto bits = std::bit_cast<uint32_t>(x);
    constexpr uint32_t kQuiet = 0x0040'0000;  // Keeps a NaN from being cut down to infinity.
    const bool is_nan = (bits & 0x7fff'ffff) > 0x7f80'0000;
    return static_cast<uint16_t>((is_nan ? bits | kQuiet : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }

  uint16_t bits_;
};

}  // namespace gradwire
