// The transforms of Winograd's F(4x4, 3x3), which convolves a 6x6 patch with 36 multiplications in
// place of 144. Each works on `count` channels side by side, a whole number of vectors.
#pragma once

#include <cstdint>

namespace gradwire::cpu {

inline constexpr int64_t kWinogradTaps = 3;  // Along each axis, as are the next two.
inline constexpr int64_t kWinogradOutputs = 4;
inline constexpr int64_t kWinogradPatch = 6;
inline constexpr int64_t kWinogradPoints = kWinogradPatch * kWinogradPatch;

struct WinogradKernels {
  void (*transform_weights)(const float* taps, int64_t tap_stride, int64_t count, float* points,
                            int64_t point_stride);
  // `pixels` are those of the patch, row by row.
  void (*transform_patch)(const float* const* pixels, int64_t count, float* points,
                          int64_t point_stride);
  // Points, and pixels within a line, are `count` apart.
  void (*transform_sums)(const float* points, int64_t count, float* pixels, int64_t line_stride);

  // The adjoints of transform_sums and transform_weights, for the gradient of the weights.
  void (*transform_square)(const float* const* pixels, int64_t count, float* points,
                           int64_t point_stride);
  void (*transform_to_taps)(const float* points, int64_t point_stride, int64_t count, float* taps);
};

// On the SIMD target in use.
const WinogradKernels& FindWinogradKernels();

}  // namespace gradwire::cpu
