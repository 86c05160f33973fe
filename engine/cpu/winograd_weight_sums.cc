#include "engine/cpu/winograd_weight_sums.h"

#include <algorithm>

#include "engine/cpu/kernels/matmul.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kSquaresAtOnce = 32;
constexpr int64_t kMinPartSquares = 128;  // Enough to pay for the last transform.

}  // namespace

std::optional<WinogradWeightSums> WinogradWeightSums::Of(const StepSource& source,
                                                         const WeightBlocks& weights,
                                                         int64_t max_parts) {
  std::optional<WinogradProblem> problem = WinogradProblem::Of(source);
  if (!problem || source.group.anchor_exactness != Exactness::kNothing ||
      problem->to.channels % kLineFloats != 0) {
    return std::nullopt;
  }
  return WinogradWeightSums(source, *std::move(problem), weights.width(), max_parts);
}

WinogradWeightSums::WinogradWeightSums(const StepSource& source, WinogradProblem problem,
                                       int64_t width, int64_t max_parts)
    : p_(std::move(problem)),
      x_(source.operand(0)),
      y_(source.operand(1)),
      width_(width),
      parts_(std::min(max_parts, CeilDiv(p_.squares, kMinPartSquares))) {}

void WinogradWeightSums::SumPart(const Frame& frame, const WeightBlocks::Block& block, int64_t part,
                                 std::byte* packed) const {
  const WinogradKernels& transforms = FindWinogradKernels();
  const MatMulKernels& products = FindMatMulKernels(DType::kFloat32);
  // From one point to the next. An odd number of lines keeps them from crowding a few cache sets.
  const int64_t patch_stride = (kSquaresAtOnce * block.depth) | kLineFloats;
  const int64_t square_stride = (kSquaresAtOnce * width_) | kLineFloats;
  const int64_t sum_stride = (block.depth * width_) | kLineFloats;
  auto* const patches = reinterpret_cast<float*>(KernelScratch(
      kWinogradPoints * (patch_stride + square_stride + sum_stride) * int64_t{sizeof(float)}));
  float* const squares = patches + kWinogradPoints * patch_stride;
  float* const sums = squares + kWinogradPoints * square_stride;
  std::fill_n(sums, kWinogradPoints * sum_stride, 0.0F);

  const float* const x = reinterpret_cast<float*>(frame.At(x_)) + block.first_read;
  const float* const y = reinterpret_cast<float*>(frame.At(y_)) + block.first_column;
  const auto bytes = [](float* floats) { return reinterpret_cast<std::byte*>(floats); };
  const int64_t end = p_.squares * (part + 1) / parts_;
  for (int64_t first = p_.squares * part / parts_; first < end; first += kSquaresAtOnce) {
    if (frame.stop.stop_requested()) return;
    const int64_t count = std::min(kSquaresAtOnce, end - first);
    for (int64_t i = 0; i < count; ++i) {
      const WinogradProblem::Corner corner = p_.CornerOf(first + i);
      transforms.transform_patch(p_.PatchPixels(x, corner).data(), block.depth,
                                 patches + i * block.depth, patch_stride);
      transforms.transform_square(p_.SquarePixels(y, corner).data(), block.columns,
                                  squares + i * width_, square_stride);
    }
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      products.multiply({bytes(patches + point * patch_stride), 1, block.depth},
                        {bytes(squares + point * square_stride), width_, products.panel_columns},
                        {block.depth, block.columns, count, true}, bytes(sums + point * sum_stride),
                        width_);
    }
  }
  transforms.transform_to_taps(sums, sum_stride, block.depth * width_,
                               reinterpret_cast<float*>(packed + block.packed_offset));
}

}  // namespace gradwire::cpu
