// A convolution, or its adjoint in the input, with its epilogue.
//
// A task computes one panel of channels for one tile of pixels. It sweeps the tile's boxes across
// each block of the panel's weights, fetching the next block meanwhile, and then runs the epilogue
// on the sums while they are in cache. Tiles do not change the order of any sum.

#include <algorithm>
#include <cstring>

#include "engine/cpu/chain.h"
#include "engine/cpu/convolution_weights.h"
#include "engine/cpu/window_steps.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

bool IsAdjoint(const StepSource& source) { return source.anchor().op == Op::kConvInputAdjoint; }

WindowGeometry GeometryOf(const StepSource& source) {
  const Dims& from = source.operand_type(0).shape;
  const Dims& to = source.anchor().type.shape;
  const Window window = Window::Of(source.anchor());
  return IsAdjoint(source) ? WindowGeometry(window, to, from, true)
                           : WindowGeometry(window, from, to, false);
}

// The pixels of y, at each of which every weight is used once.
int64_t WindowPlaces(const StepSource& source) {
  const TensorType& y = IsAdjoint(source) ? source.operand_type(0) : source.anchor().type;
  return y.size() / y.shape.back();
}

class ConvolutionStep : public Step {
 public:
  ConvolutionStep(const StepSource& source, const WeightBlocks& weights, Chain epilogue)
      : Step(source, weights.Nanoseconds(WindowPlaces(source)) + epilogue.nanoseconds() +
                         CopyNanoseconds(source.anchor().type.bytes())),
        pool_(source.pool),
        weights_(weights),
        geometry_(GeometryOf(source)),
        epilogue_(std::move(epilogue)),
        image_(source.operand(0)),
        plain_weights_(source.operand(1)),
        image_channels_(source.operand_type(0).shape.back()),
        // Threads then share the smaller of the two, and each reads its own part of the larger.
        panels_outermost_(weights.bytes() > source.operand_type(0).bytes()) {
    ChooseTiles(source.pool.ThreadsFor(nanoseconds()));
    const int64_t pixels = geometry_.tile_pixels();
    sums_offset_ = epilogue_.scratch_bytes();
    tables_offset_ = sums_offset_ + RoundUp(pixels * RowBytes(), kCacheLine);
    const int64_t runs = geometry_.max_taps();  // The longest axis of the terms is not listed.
    scratch_bytes_ = tables_offset_ + (pixels + runs) * int64_t{sizeof(Offsets)};
  }

  absl::Status Run(const Frame& frame) const override {
    Buffer::Ptr temporary;
    GW_ASSIGN_OR_RETURN(const std::byte* packed,
                        weights_.Packed(frame, plain_weights_, pool_, temporary));
    Chain::Failure failure = nullptr;
    const int64_t tiles = geometry_.tiles();
    const int64_t panels = weights_.panels();
    ParallelFor(tiles * panels, [&](int64_t begin, int64_t end) {
      std::byte* scratch = KernelScratch(scratch_bytes_);
      for (int64_t task = begin; task < end && !frame.stop.stop_requested(); ++task) {
        const Tile tile = geometry_.TileAt(panels_outermost_ ? task % tiles : task / panels);
        RunTile(frame, tile, panels_outermost_ ? task / tiles : task % panels, packed, scratch,
                failure);
      }
    });
    return Chain::ToStatus(failure);
  }

 private:
  int64_t RowBytes() const { return weights_.width() * weights_.element(); }

  // Cuts until the threads get equal shares, or shares too many to be far from equal.
  void ChooseTiles(int threads) {
    constexpr int64_t kMinPixels = 24;
    geometry_.Cut(std::max<int64_t>(256, (int64_t{32} << 10) / RowBytes()));
    while (geometry_.tile_pixels() > kMinPixels) {
      const int64_t tasks = geometry_.tiles() * weights_.panels();
      if (tasks % threads == 0 || tasks >= int64_t{8} * threads) break;
      geometry_.Cut(geometry_.tile_pixels() - 1);
    }
  }

  void RunTile(const Frame& frame, const Tile& tile, int64_t panel, const std::byte* packed,
               std::byte* scratch, Chain::Failure& failure) const {
    TableProduct product{.a = frame.At(image_), .sums = scratch + sums_offset_};
    auto* const rows = reinterpret_cast<Offsets*>(scratch + tables_offset_);
    if (!geometry_.covers_target()) std::memset(product.sums, 0, tile.pixels * RowBytes());
    product.prefetch_step = weights_.PrefetchStep(tile.pixels);
    WeightBlocks::Block block{};
    for (int64_t slab = 0; slab < weights_.slabs() && !frame.stop.stop_requested(); ++slab) {
      block = weights_.At(panel * weights_.slabs() + slab);
      product.b = packed + block.packed_offset;
      product.columns = block.columns;
      product.accumulate = slab > 0;
      product.prefetch = reinterpret_cast<uintptr_t>(product.b + weights_.BytesOf(block));
      geometry_.ForEachBox(tile, [&](const Box& box) {
        product.rows = box.pixels.Scaled(image_channels_, weights_.width()).List(rows);
        weights_.SetRuns(box, block, image_channels_, rows + product.rows.size(), product);
        weights_.multiply()(product);
      });
    }
    if (frame.stop.stop_requested()) return;
    epilogue_.Run(frame, {0, tile.first_pixel, tile.pixels, block.first_column, block.columns},
                  {product.sums, weights_.width(), false}, scratch, failure);
  }

  const ThreadPool& pool_;
  WeightBlocks weights_;
  WindowGeometry geometry_;
  Chain epilogue_;
  Location image_;
  Location plain_weights_;
  int64_t image_channels_;
  bool panels_outermost_;
  int64_t sums_offset_ = 0;  // In scratch, which starts with the epilogue's.
  int64_t tables_offset_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

StepPtr MakeConvolutionStep(const StepSource& source) {
  const WeightBlocks weights(source.operand_type(1), Window::Of(source.anchor()).groups,
                             source.anchor().op);
  return std::make_unique<ConvolutionStep>(source, weights, Chain(source));
}

}  // namespace gradwire::cpu
