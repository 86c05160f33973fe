// The weights of a convolution, as its kernels want them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/cpu/kernels/strided_copy.h"
#include "engine/cpu/step.h"
#include "engine/cpu/window_geometry.h"

namespace gradwire::cpu {

// For each group and tap, the weights are a matrix from the `depth` channels that are read to the
// `columns` that are written. Those are cut into panels of columns, and each panel into slabs of
// depth. A block is one slab with all its taps, [tap, depth, column], and fits the second-level
// cache. Blocks are stored in the order that they are used in.
//
// A depthwise convolution is one group of depth 1, in which each column reads its own channel.
// A narrow one has only a few columns, and its blocks are [tap, column, depth].
class WeightBlocks {
 public:
  struct Block {
    int64_t first_column;  // Among the channels of all groups, as is the next.
    int64_t first_read;
    int64_t columns;
    int64_t depth;
    int64_t packed_offset;  // In bytes, as is the next.
    int64_t plain_offset;
  };

  // For a step of `op`. The adjoint in the input swaps the channels that are read and written.
  WeightBlocks(const TensorType& weights, int64_t groups, Op op);

  const WindowKernels& kernels() const { return kernels_; }
  auto multiply() const {
    return depthwise_ ? kernels_.multiply_depthwise
           : narrow_  ? kernels_.multiply_narrow
                      : kernels_.multiply;
  }
  int64_t element() const { return element_; }  // In bytes.
  int64_t width() const { return width_; }      // Of a panel, with its padding.
  int64_t panels() const { return groups_ * group_panels_; }
  int64_t slabs() const { return slabs_; }  // Of a panel.
  int64_t blocks() const { return panels() * slabs_; }
  int64_t slab_depth() const { return slab_depth_; }  // At most.
  int64_t bytes() const { return panels() * depth_ * taps_ * width_ * element_; }
  int64_t BytesOf(const Block& block) const { return block.depth * taps_ * width_ * element_; }

  // The time to apply every weight at this many pixels.
  double Nanoseconds(int64_t pixels) const;
  // For a product of so many rows. Each strip goes through a block once, and fetches its share of
  // the next.
  int64_t PrefetchStep(int64_t rows) const;
  Block At(int64_t index) const;
  // A box's taps with each channel of a block: (in the image that is read, in the block).
  Lattice Terms(const Box& box, const Block& block, int64_t image_channels) const;
  // The same as the runs of `product`, which it lists in `table`.
  void SetRuns(const Box& box, const Block& block, int64_t image_channels, Offsets* table,
               TableProduct& product) const;

  void Pack(const Block& block, const std::byte* plain, std::byte* packed) const;
  void Unpack(const Block& block, const std::byte* packed, std::byte* plain) const;
  Buffer::Recipe RecipeFor(const std::byte* plain) const;
  // All the blocks. See Rearranged.
  absl::StatusOr<const std::byte*> Packed(const Frame& frame, Location weights,
                                          const ThreadPool& pool, Buffer::Ptr& temporary) const;

 private:
  Lattice Taps(const Box& box, const Block& block, int64_t image_channels) const;
  StridedBlock PlainTap(const Block& block, const std::byte* plain, int64_t tap) const;
  StridedBlock PackedTap(const Block& block, const std::byte* packed, int64_t tap) const;

  const WindowKernels& kernels_;
  int64_t element_;
  int64_t taps_;
  bool depthwise_;
  bool adjoint_;
  int64_t groups_;
  int64_t depth_;
  int64_t columns_;
  int64_t depth_stride_;  // In the plain weights.
  int64_t column_stride_;
  int64_t width_;
  int64_t group_panels_;
  int64_t slab_depth_;
  int64_t slabs_;
  bool narrow_;
};

// A copy of some weights, which `fill` writes. That of a sealed `buffer` stays with it, and any
// other is held by `temporary`.
absl::StatusOr<const std::byte*> Rearranged(Buffer* buffer, const Buffer::Recipe& recipe,
                                            int64_t bytes, Buffer::Ptr& temporary,
                                            absl::FunctionRef<void(std::byte*)> fill);

}  // namespace gradwire::cpu
