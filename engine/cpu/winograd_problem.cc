#include "engine/cpu/winograd_problem.h"

#include <algorithm>

#include "engine/program/window.h"

namespace gradwire::cpu {
namespace {

using Image = WinogradProblem::Image;

bool HasWinogradForm(const StepSource& source, const Window& window) {
  // With other padding, some windows would hold nothing, and must give exact zeros.
  const auto fits = [](const WindowAxis& axis) {
    const auto [least, most] = std::minmax(axis.pad_before, axis.pad_after);
    return axis.size == kWinogradTaps && axis.stride == 1 && axis.dilation == 1 && least >= 0 &&
           most < kWinogradTaps;
  };
  return source.anchor().type.dtype == DType::kFloat32 && window.groups == 1 &&
         window.rank() == 2 && std::ranges::all_of(window.axes, fits) &&
         source.operand_type(0).shape.back() % kLineFloats == 0;
}

// The weights grow fourfold, so each must be used often enough to pay for its reading. So must the
// transforms, and the parts of squares that are past the edge.
bool Pays(const WinogradProblem& p) {
  constexpr int64_t kMinSquares = 16;
  constexpr int64_t kMinSquarePixels = 10;
  return p.squares >= kMinSquares && p.to.channels >= kLineFloats &&
         p.to.height * p.to.width >= kMinSquarePixels * p.down * p.across;
}

Image ImageOf(const TensorType& type) {
  const DimSpan shape = DimSpan(type.shape).last(3);
  return {shape[0], shape[1], shape[2]};
}

template <int64_t kSide>
WinogradProblem::Pixels ListPixels(const Image& image, const float* data,
                                   WinogradProblem::Corner corner, const float* zeros) {
  WinogradProblem::Pixels pixels;
  for (int64_t i = 0; i < kSide; ++i) {
    const int64_t row = corner.row + i;
    for (int64_t j = 0; j < kSide; ++j) {
      const int64_t column = corner.column + j;
      const bool inside = row >= 0 && row < image.height && column >= 0 && column < image.width;
      pixels[i * kSide + j] =
          inside ? data + image.Pixel(corner.image, row, column) * image.channels : zeros;
    }
  }
  return pixels;
}

}  // namespace

std::optional<WinogradProblem> WinogradProblem::Of(const StepSource& source) {
  const Instruction& anchor = source.anchor();
  const Window window = Window::Of(anchor);
  // Each pixel of a square is rounded in its own way, which would break ties.
  if (source.group.anchor_exactness == Exactness::kTies || !HasWinogradForm(source, window)) {
    return std::nullopt;
  }
  const TensorType& to = anchor.op == Op::kConvWeightAdjoint ? source.operand_type(1) : anchor.type;
  WinogradProblem p{anchor.op == Op::kConvInputAdjoint, ImageOf(source.operand_type(0)),
                    ImageOf(to)};
  p.down = CeilDiv(p.to.height, kWinogradOutputs);
  p.across = CeilDiv(p.to.width, kWinogradOutputs);
  p.images = to.size() / (p.to.height * p.to.width * p.to.channels);
  p.squares = p.images * p.down * p.across;
  const auto pad = [&](const WindowAxis& axis) {
    return p.reversed ? kWinogradTaps - 1 - axis.pad_before : axis.pad_before;
  };
  p.pad_top = pad(window.axes[0]);
  p.pad_left = pad(window.axes[1]);
  if (!Pays(p)) return std::nullopt;
  p.zeros.resize(std::max(p.from.channels, p.to.channels));
  return p;
}

WinogradProblem::Pixels WinogradProblem::PatchPixels(const float* data, Corner corner) const {
  return ListPixels<kWinogradPatch>(
      from, data, {corner.image, corner.row - pad_top, corner.column - pad_left}, zeros.data());
}

WinogradProblem::Pixels WinogradProblem::SquarePixels(const float* data, Corner corner) const {
  return ListPixels<kWinogradOutputs>(to, data, corner, zeros.data());
}

}  // namespace gradwire::cpu
