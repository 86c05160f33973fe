// The adjoint of a convolution in its weights.
//
// It is the convolution's own product with the tables swapped: the rows are taps and channels, and
// the terms are pixels. A task sums one block of the weights over one part of the pixels. Parts
// depend on the shapes alone, and are added up in order.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>

#include "engine/cpu/convolution_weights.h"
#include "engine/cpu/window_steps.h"
#include "engine/cpu/winograd_guards.h"
#include "engine/cpu/winograd_weight_sums.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

class ConvolutionWeightStep : public Step {
 public:
  ConvolutionWeightStep(const StepSource& source, const WeightBlocks& weights,
                        WindowGeometry geometry)
      : Step(source, weights.Nanoseconds(geometry.pixels())),
        pool_(source.pool),
        weights_(weights),
        geometry_(std::move(geometry)),
        add_(FindElementwiseKernel(Op::kAdd, source.anchor().type.dtype)),
        copy_(FindCastKernel(source.anchor().type.dtype, source.anchor().type.dtype)),
        x_(source.operand(0)),
        y_(source.operand(1)),
        result_(source.result()),
        x_channels_(source.operand_type(0).shape.back()),
        y_channels_(source.operand_type(1).shape.back()) {
    constexpr int64_t kTileBytes = int64_t{64} << 10;  // Of y, which every strip of rows reads.
    constexpr int64_t kEnoughTasks = 32;
    const int64_t row_bytes = weights_.width() * weights_.element();
    geometry_.Cut(std::min<int64_t>(kTileBytes / row_bytes, 1024));
    parts_ = std::min(geometry_.tiles(), CeilDiv(kEnoughTasks, weights_.blocks()));
    winograd_ = WinogradWeightSums::Of(source, weights_, parts_);
    tables_offset_ = RoundUp(geometry_.tile_pixels() * row_bytes, kCacheLine);
    const int64_t entries = geometry_.tile_pixels() + geometry_.max_taps() * weights_.slab_depth();
    scratch_bytes_ = tables_offset_ + entries * int64_t{sizeof(Offsets)};
  }

  absl::Status Run(const Frame& frame) const override {
    GW_ASSIGN_OR_RETURN(const Buffer::Ptr partial, Buffer::Allocate(parts_ * weights_.bytes()));
    const int64_t blocks = weights_.blocks();
    const int64_t parts = SumParts(frame, partial->data());
    const double nanoseconds = CopyNanoseconds((parts + 4) * weights_.bytes());
    pool_.For(blocks, nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const WeightBlocks::Block block = weights_.At(i);
        AddParts(block, parts, partial->data());
        weights_.Unpack(block, partial->data(), frame.At(result_));
      }
    });
    return absl::OkStatus();
  }

 private:
  // Returns how many parts it has written.
  int64_t SumParts(const Frame& frame, std::byte* partial) const {
    const int64_t blocks = weights_.blocks();
    const auto for_each_task = [&](int64_t parts, const auto& sum) {
      ParallelFor(parts * blocks, [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          sum(weights_.At(task % blocks), task / blocks,
              partial + task / blocks * weights_.bytes());
        }
      });
      return parts;
    };
    if (winograd_) {
      std::atomic<bool> finite = true;
      const int64_t parts = for_each_task(winograd_->parts(), [&](const WeightBlocks::Block& block,
                                                                  int64_t part, std::byte* packed) {
        winograd_->SumPart(frame, block, part, packed);
        const auto* const sums = reinterpret_cast<float*>(packed + block.packed_offset);
        if (!AreFinite({sums, weights_.BytesOf(block) / sizeof(float)})) finite = false;
      });
      if (finite) return parts;
    }
    return for_each_task(parts_, std::bind_front(&ConvolutionWeightStep::SumPart, this, frame));
  }

  void SumPart(const Frame& frame, const WeightBlocks::Block& block, int64_t part,
               std::byte* packed) const {
    std::byte* const scratch = KernelScratch(scratch_bytes_);
    TableProduct product{.a = frame.At(x_),
                         .sums = packed + block.packed_offset,
                         .columns = block.columns,
                         .accumulate = true};
    std::memset(product.sums, 0, weights_.BytesOf(block));
    auto* const rows = reinterpret_cast<Offsets*>(scratch + tables_offset_);
    const int64_t end = geometry_.tiles() * (part + 1) / parts_;
    for (int64_t i = geometry_.tiles() * part / parts_; i < end; ++i) {
      if (frame.stop.stop_requested()) return;
      const Tile tile = geometry_.TileAt(i);
      product.b = PanelOfY(frame, tile, block, scratch);
      geometry_.ForEachBox(tile, [&](const Box& box) {
        product.rows = weights_.Terms(box, block, x_channels_).List(rows);
        box.pixels.Scaled(x_channels_, weights_.width())
            .SetRuns(rows + product.rows.size(), product);
        weights_.multiply()(product);
      });
    }
  }

  // The block's columns of a tile of y, with rows as wide as a panel.
  const std::byte* PanelOfY(const Frame& frame, const Tile& tile, const WeightBlocks::Block& block,
                            std::byte* scratch) const {
    const int64_t width = weights_.width();
    std::byte* const from =
        frame.At(y_) + (tile.first_pixel * y_channels_ + block.first_column) * weights_.element();
    if (y_channels_ == width && block.columns == width) return from;
    // Stale bytes in the padding could be denormals, which are slow.
    if (block.columns < width) std::memset(scratch, 0, tile.pixels * width * weights_.element());
    const BlockOperand operands[] = {{scratch, width, false}, {from, y_channels_, false}};
    copy_(operands, tile.pixels, block.columns);
    return scratch;
  }

  // Into the first.
  void AddParts(const WeightBlocks::Block& block, int64_t parts, std::byte* partial) const {
    const BlockOperand total{partial + block.packed_offset, 0, false};
    for (int64_t part = 1; part < parts; ++part) {
      const BlockOperand operands[] = {
          total, total, {total.data + part * weights_.bytes(), 0, false}};
      add_(operands, 1, weights_.BytesOf(block) / weights_.element());
    }
  }

  const ThreadPool& pool_;
  WeightBlocks weights_;
  WindowGeometry geometry_;
  ElementwiseKernel add_;
  ElementwiseKernel copy_;
  Location x_;
  Location y_;
  Location result_;
  int64_t x_channels_;
  int64_t y_channels_;
  int64_t parts_ = 1;
  std::optional<WinogradWeightSums> winograd_;
  int64_t tables_offset_ = 0;  // In scratch, which starts with a panel of y.
  int64_t scratch_bytes_ = 0;
};

}  // namespace

StepPtr MakeConvolutionWeightStep(const StepSource& source) {
  const Window window = Window::Of(source.anchor());
  return std::make_unique<ConvolutionWeightStep>(
      source, WeightBlocks(source.anchor().type, window.groups, Op::kConvWeightAdjoint),
      WindowGeometry(window, source.operand_type(0).shape, source.operand_type(1).shape, false));
}

}  // namespace gradwire::cpu
