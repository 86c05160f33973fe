// MaxPool, MaxPoolPick and MaxPoolSpread.
//
// The first two share out tiles of windows. Spreading adds into pixels that windows have in common,
// so its threads take whole images, or some channels of one.

#include <algorithm>
#include <limits>

#include "engine/cpu/window_geometry.h"
#include "engine/cpu/window_steps.h"

namespace gradwire::cpu {
namespace {

class MaxPoolStep : public Step {
 public:
  MaxPoolStep(const StepSource& source, WindowGeometry geometry, int64_t pixel_bytes)
      : Step(source, CopyNanoseconds(geometry.pixels() * pixel_bytes) *
                         static_cast<double>(geometry.max_taps())),
        op_(source.anchor().op),
        dtype_(source.anchor().type.dtype),
        geometry_(std::move(geometry)),
        copy_(FindCastKernel(dtype_, dtype_)),
        x_(source.operand(0)),
        from_(source.operand(source.anchor().operands.size() - 1)),
        to_(source.result()),
        channels_(source.anchor().type.shape.back()),
        image_pixels_(source.operand_type(0).size() / channels_ / geometry_.images()),
        band_channels_(channels_) {
    const WindowKernels& kernels = FindWindowKernels(dtype_);
    kernel_ = op_ == Op::kMaxPool       ? kernels.max_pool
              : op_ == Op::kMaxPoolPick ? kernels.pick
                                        : kernels.spread;
    constexpr int64_t kTilePixels = 256;
    geometry_.Cut(std::min(kTilePixels, geometry_.pixels() / geometry_.images()));
    const int64_t bands = CeilDiv(source.pool.ThreadsFor(nanoseconds()), geometry_.images());
    constexpr int64_t kBandBytes =
        1024;  // A core prefetches the lines beside those that it writes.
    band_channels_ = RoundUp(CeilDiv(channels_, bands), kBandBytes / SizeOf(dtype_));
  }

  absl::Status Run(const Frame& frame) const override {
    const bool spreads = op_ == Op::kMaxPoolSpread;
    const int64_t bands = CeilDiv(channels_, band_channels_);
    const int64_t tasks = spreads ? geometry_.images() * bands : geometry_.tiles();
    ParallelFor(tasks, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end && !frame.stop.stop_requested(); ++task) {
        spreads ? Spread(frame, task / bands, task % bands * band_channels_) : Pool(frame, task);
      }
    });
    return absl::OkStatus();
  }

 private:
  void Pool(const Frame& frame, int64_t index) const {
    const Tile tile = geometry_.TileAt(index);
    if (!geometry_.covers_target()) {
      const double nothing = op_ == Op::kMaxPool ? -std::numeric_limits<double>::infinity() : 0;
      Fill(frame, nothing, tile.first_pixel * channels_, tile.pixels, channels_);
    }
    RunTile(frame, tile, 0, channels_);
  }

  void Spread(const Frame& frame, int64_t image, int64_t first_channel) const {
    const int64_t channels = std::min(band_channels_, channels_ - first_channel);
    Fill(frame, 0, image * image_pixels_ * channels_ + first_channel, image_pixels_, channels);
    const int64_t tiles = geometry_.tiles() / geometry_.images();
    for (int64_t i = 0; i < tiles && !frame.stop.stop_requested(); ++i) {
      RunTile(frame, geometry_.TileAt(image * tiles + i), first_channel, channels);
    }
  }

  void RunTile(const Frame& frame, const Tile& tile, int64_t first_channel,
               int64_t channels) const {
    auto* const table = reinterpret_cast<Offsets*>(
        KernelScratch((tile.pixels + geometry_.max_taps()) * int64_t{sizeof(Offsets)}));
    geometry_.ForEachBox(tile, [&](const Box& box) {
      Lattice pixels = box.pixels.Scaled(channels_, channels_);
      pixels.origin.first += first_channel;
      pixels.origin.second += tile.first_pixel * channels_ + first_channel;
      kernel_({frame.At(x_), pixels.List(table),
               box.taps.Scaled(channels_, 0).List(table + tile.pixels), channels},
              frame.At(from_), frame.At(to_));
    });
  }

  // Some channels of some pixels of the result.
  void Fill(const Frame& frame, double value, int64_t first, int64_t pixels,
            int64_t channels) const {
    if (value == 0 && channels == channels_) {
      std::memset(frame.At(to_) + first * SizeOf(dtype_), 0, pixels * channels * SizeOf(dtype_));
      return;
    }
    double doubles[kSplatElements];
    float floats[kSplatElements];
    std::ranges::fill(doubles, value);
    std::ranges::fill(floats, static_cast<float>(value));
    void* const splat = dtype_ == DType::kFloat32 ? static_cast<void*>(floats) : doubles;
    const BlockOperand operands[] = {{frame.At(to_) + first * SizeOf(dtype_), channels_, false},
                                     {static_cast<std::byte*>(splat), 0, true}};
    copy_(operands, pixels, channels);
  }

  Op op_;
  DType dtype_;
  WindowGeometry geometry_;
  WindowKernels::Pool kernel_;
  ElementwiseKernel copy_;
  Location x_;
  Location from_;
  Location to_;
  int64_t channels_;
  int64_t image_pixels_;  // Of x.
  int64_t band_channels_;
};

}  // namespace

StepPtr MakeMaxPoolStep(const StepSource& source) {
  const Instruction& pool = source.anchor();
  const TensorType& y = pool.op == Op::kMaxPoolSpread ? source.operand_type(1) : pool.type;
  return std::make_unique<MaxPoolStep>(
      source, WindowGeometry(Window::Of(pool), source.operand_type(0).shape, y.shape, false),
      y.shape.back() * SizeOf(y.dtype));
}

}  // namespace gradwire::cpu
