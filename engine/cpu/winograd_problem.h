// A 3x3 convolution of stride 1 in float32, or one of its adjoints, cut into squares of 4x4 pixels
// for Winograd's method.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "engine/cpu/kernels/winograd.h"
#include "engine/cpu/step.h"

namespace gradwire::cpu {

inline constexpr int64_t kLineFloats = kCacheLine / sizeof(float);

struct WinogradProblem {
  // Empty unless the step has that form, and is quicker and exact enough by that method.
  static std::optional<WinogradProblem> Of(const StepSource& source);

  struct Image {
    int64_t Pixel(int64_t image, int64_t row, int64_t column) const {
      return (image * height + row) * width + column;
    }

    int64_t height;
    int64_t width;
    int64_t channels;
  };

  // The first pixel of a square.
  struct Corner {
    int64_t image;
    int64_t row;
    int64_t column;
  };
  Corner CornerOf(int64_t square) const {
    return {square / across / down, square / across % down * kWinogradOutputs,
            square % across * kWinogradOutputs};
  }

  // Row by row, the pixels of the patch of `from` under a square, or of that square of `to`. Those
  // outside the image are zeros.
  using Pixels = std::array<const float*, kWinogradPoints>;
  Pixels PatchPixels(const float* data, Corner corner) const;
  Pixels SquarePixels(const float* data, Corner corner) const;

  bool reversed;  // The adjoint in the input is a convolution with the taps reversed.
  Image from;
  Image to;      // For the adjoint in the weights, the second operand.
  int64_t down;  // Squares.
  int64_t across;
  int64_t images;
  int64_t squares;
  int64_t pad_top;
  int64_t pad_left;
  std::vector<float> zeros;  // A pixel of either image.
};

}  // namespace gradwire::cpu
