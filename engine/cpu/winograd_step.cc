// A 3x3 convolution of stride 1 in float32, or its adjoint in the input, by Winograd's method.
//
// The result is cut into squares of 4x4 pixels. A task transforms the patches under some squares,
// multiplies each of the 36 points by its own matrix of weights, transforms the sums back and runs
// the epilogue on them, all in the second-level cache.

#include <algorithm>
#include <atomic>

#include "engine/cpu/chain.h"
#include "engine/cpu/convolution_weights.h"
#include "engine/cpu/window_steps.h"
#include "engine/cpu/winograd_guards.h"
#include "engine/cpu/winograd_problem.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kMaxTaskSquares = 24;

class WinogradStep : public Step {
 public:
  WinogradStep(const StepSource& source, WinogradProblem problem, StepPtr direct)
      : Step(source, direct->nanoseconds() / 2),
        p_(std::move(problem)),
        pool_(source.pool),
        direct_(std::move(direct)),
        keeps_zeros_(source.group.anchor_exactness == Exactness::kZeros),
        weights_(source.operand_type(1), 1, source.anchor().op),
        epilogue_(source),
        image_(source.operand(0)),
        plain_weights_(source.operand(1)),
        // An odd number of cache lines, so that the points do not crowd a few cache sets.
        point_stride_(p_.from.channels | kLineFloats) {
    // Threads share out the squares, or if those are too few to use each weight well, the panels.
    const int threads = source.pool.ThreadsFor(nanoseconds());
    bands_ = CeilDiv(p_.squares, kMaxTaskSquares + 1);
    if (bands_ < threads) panel_sets_ = std::min(CeilDiv(threads, bands_), weights_.panels());
    bands_ = std::min(RoundUp(bands_, CeilDiv(threads, panel_sets_)), p_.squares);
    const int64_t squares = CeilDiv(p_.squares, bands_);
    for (int64_t i = 0; i < squares; ++i) {
      rows_.push_back(
          {i * kWinogradPoints * point_stride_, i * kWinogradPoints * weights_.width()});
    }
    sums_offset_ = squares * kWinogradPoints * point_stride_;
    lines_offset_ = sums_offset_ + squares * kWinogradPoints * weights_.width();
    line_stride_ = std::min(squares, p_.across) * kWinogradOutputs * weights_.width();
    scratch_floats_ = lines_offset_ + kWinogradOutputs * line_stride_;
  }

  absl::Status Run(const Frame& frame) const override {
    GW_ASSIGN_OR_RETURN(const bool weights_suit, WeightsSuit(frame));
    if (!weights_suit || !ImageSuits(frame)) return direct_->Run(frame);
    const std::byte* plain = frame.At(plain_weights_);
    Buffer::Recipe recipe = weights_.RecipeFor(plain);
    recipe.maker = &transforms_;
    Buffer::Ptr temporary;
    GW_ASSIGN_OR_RETURN(
        const std::byte* points,
        Rearranged(frame.blocks[plain_weights_.block].buffer, recipe, TransformedBytes(), temporary,
                   [&](std::byte* to) { TransformWeights(plain, reinterpret_cast<float*>(to)); }));
    Chain::Failure failure = nullptr;
    ParallelFor(bands_ * panel_sets_, [&](int64_t begin, int64_t end) {
      std::byte* scratch = KernelScratch(epilogue_.scratch_bytes() + scratch_floats_ * kFloatBytes);
      for (int64_t task = begin; task < end && !frame.stop.stop_requested(); ++task) {
        RunTask(frame, task, points, scratch, failure);
      }
    });
    return Chain::ToStatus(failure);
  }

 private:
  static constexpr int64_t kFloatBytes = sizeof(float);

  // Of the matrix of one point in one panel. They are stored as [panel, point, channel, column].
  int64_t MatrixFloats() const { return p_.from.channels * weights_.width(); }
  int64_t TransformedBytes() const {
    return weights_.panels() * kWinogradPoints * MatrixFloats() * kFloatBytes;
  }

  absl::StatusOr<bool> WeightsSuit(const Frame& frame) const {
    static constexpr char kMaker = 0;  // Names the answer, which stays with sealed weights.
    if (!keeps_zeros_) return true;
    const absl::Span<const float> weights(
        reinterpret_cast<const float*>(frame.At(plain_weights_)),
        kWinogradTaps * kWinogradTaps * p_.from.channels * p_.to.channels);
    Buffer::Ptr temporary;
    GW_ASSIGN_OR_RETURN(const std::byte* answer,
                        Rearranged(frame.blocks[plain_weights_.block].buffer,
                                   {&kMaker, weights.data(), std::ssize(weights), 0}, 1, temporary,
                                   [&](std::byte* to) { *to = std::byte{CanSumToZero(weights)}; }));
    return *answer == std::byte{0};
  }

  bool ImageSuits(const Frame& frame) const {
    const auto* const image = reinterpret_cast<const float*>(frame.At(image_));
    const int64_t lines = p_.images * p_.from.height;
    const int64_t length = p_.from.width * p_.from.channels;
    std::atomic<bool> suits = true;
    const double nanoseconds = CopyNanoseconds(lines * length * kFloatBytes);
    pool_.For(lines, nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const absl::Span<const float> line(image + i * length, length);
        if (!AreFinite(line) || (keeps_zeros_ && HasBlankPixel(line, p_.from.channels))) {
          suits = false;
        }
      }
    });
    return suits;
  }

  void TransformWeights(const std::byte* plain, float* points) const {
    const double nanoseconds = 2 * CopyNanoseconds(TransformedBytes());
    pool_.For(weights_.blocks(), nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        WeightBlocks::Block block = weights_.At(i);
        block.packed_offset = 0;
        std::byte* const packed = KernelScratch(weights_.BytesOf(block));
        weights_.Pack(block, plain, packed);
        const int64_t count = block.depth * weights_.width();
        const int64_t first_tap = p_.reversed ? kWinogradTaps * kWinogradTaps - 1 : 0;
        transforms_.transform_weights(reinterpret_cast<float*>(packed) + first_tap * count,
                                      p_.reversed ? -count : count, count,
                                      points +
                                          i / weights_.slabs() * kWinogradPoints * MatrixFloats() +
                                          block.first_read * weights_.width(),
                                      MatrixFloats());
      }
    });
  }

  void RunTask(const Frame& frame, int64_t task, const std::byte* weights, std::byte* scratch,
               Chain::Failure& failure) const {
    const int64_t first = p_.squares * (task / panel_sets_) / bands_;
    const int64_t end = p_.squares * (task / panel_sets_ + 1) / bands_;
    const auto* const image = reinterpret_cast<const float*>(frame.At(image_));
    auto* const patches = reinterpret_cast<float*>(scratch + epilogue_.scratch_bytes());
    for (int64_t square = first; square < end; ++square) {
      transforms_.transform_patch(p_.PatchPixels(image, p_.CornerOf(square)).data(),
                                  p_.from.channels, patches + rows_[square - first].first,
                                  point_stride_);
    }
    const int64_t set = task % panel_sets_;
    for (int64_t panel = weights_.panels() * set / panel_sets_;
         panel < weights_.panels() * (set + 1) / panel_sets_; ++panel) {
      const WeightBlocks::Block block = weights_.At(panel * weights_.slabs());
      Multiply(patches, end - first,
               weights + panel * kWinogradPoints * MatrixFloats() * kFloatBytes, block.columns);
      for (int64_t square = first; square < end;) {
        const int64_t count = std::min(end - square, p_.across - square % p_.across);
        for (int64_t i = 0; i < count; ++i) {
          transforms_.transform_sums(
              patches + sums_offset_ + rows_[square + i - first].second, weights_.width(),
              patches + lines_offset_ + i * kWinogradOutputs * weights_.width(), line_stride_);
        }
        Finish(frame, p_.CornerOf(square), count, block, patches + lines_offset_, scratch, failure);
        square += count;
      }
    }
  }

  void Multiply(float* patches, int64_t squares, const std::byte* panel, int64_t columns) const {
    static constexpr Offsets kOneRun[1];
    const int64_t matrix_bytes = MatrixFloats() * kFloatBytes;
    TableProduct product{.rows = OffsetTable(rows_).first(squares),
                         .runs = kOneRun,
                         .run_length = p_.from.channels,
                         .step = {1, weights_.width()},
                         .columns = columns,
                         .prefetch_step = weights_.PrefetchStep(squares)};
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      product.a = reinterpret_cast<std::byte*>(patches + point * point_stride_);
      product.b = panel + point * matrix_bytes;
      product.sums =
          reinterpret_cast<std::byte*>(patches + sums_offset_ + point * weights_.width());
      product.prefetch = reinterpret_cast<uintptr_t>(product.b + matrix_bytes);
      weights_.multiply()(product);
    }
  }

  // Runs the epilogue on those pixels of some neighbouring squares that are in the result.
  void Finish(const Frame& frame, WinogradProblem::Corner corner, int64_t squares,
              const WeightBlocks::Block& block, float* lines, std::byte* scratch,
              Chain::Failure& failure) const {
    const int64_t pixels = std::min(squares * kWinogradOutputs, p_.to.width - corner.column);
    for (int64_t i = 0; i < std::min(kWinogradOutputs, p_.to.height - corner.row); ++i) {
      const int64_t first = p_.to.Pixel(corner.image, corner.row + i, corner.column);
      epilogue_.Run(
          frame, {0, first, pixels, block.first_column, block.columns},
          {reinterpret_cast<std::byte*>(lines + i * line_stride_), weights_.width(), false},
          scratch, failure);
    }
  }

  WinogradProblem p_;
  const ThreadPool& pool_;
  const WinogradKernels& transforms_ = FindWinogradKernels();
  StepPtr direct_;
  bool keeps_zeros_;
  WeightBlocks weights_;
  Chain epilogue_;
  Location image_;
  Location plain_weights_;
  int64_t point_stride_;
  int64_t bands_ = 1;  // Of squares.
  int64_t panel_sets_ = 1;
  // After the epilogue's scratch come the patches, the sums and four lines of pixels.
  std::vector<Offsets> rows_;  // Of each square in a band: (its patch, its sums).
  int64_t sums_offset_ = 0;
  int64_t lines_offset_ = 0;
  int64_t line_stride_ = 0;
  int64_t scratch_floats_ = 0;
};

}  // namespace

StepPtr WithWinograd(const StepSource& source, StepPtr direct) {
  std::optional<WinogradProblem> problem = WinogradProblem::Of(source);
  if (!problem) return direct;
  return std::make_unique<WinogradStep>(source, *std::move(problem), std::move(direct));
}

}  // namespace gradwire::cpu
