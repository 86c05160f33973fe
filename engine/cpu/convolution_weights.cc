#include "engine/cpu/convolution_weights.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kPanelBytes = 256;  // The widest tile of sums on any target.
constexpr int64_t kMaxWeightBlockBytes = int64_t{160} << 10;

// One number for two sizes whose product is a size too, and another for every other pair.
int64_t Paired(int64_t a, int64_t b) {
  const int64_t bits = std::bit_width(static_cast<uint64_t>(b));
  return ((a << bits) + b) * 64 + bits;
}

}  // namespace

WeightBlocks::WeightBlocks(const TensorType& weights, int64_t groups, Op op)
    : kernels_(FindWindowKernels(weights.dtype)),
      element_(SizeOf(weights.dtype)),
      taps_(Product(DimSpan(weights.shape).subspan(2))),
      depthwise_(weights.shape[0] == groups && weights.shape[1] == 1),
      adjoint_(op == Op::kConvInputAdjoint && !depthwise_),
      groups_(depthwise_ ? 1 : groups),
      depth_(weights.shape[1]),
      columns_(weights.shape[0] / groups_),
      depth_stride_(taps_),
      column_stride_(depth_ * taps_) {
  if (adjoint_) {
    std::swap(depth_, columns_);
    std::swap(depth_stride_, column_stride_);
  }
  // Long sums are quickest over dense weights, and short ones with long rows for their epilogue.
  constexpr int64_t kMinLongSum = 512;
  const bool is_long = depth_ * taps_ >= kMinLongSum && op != Op::kConvWeightAdjoint;
  width_ = std::min(is_long ? kernels_.strip_columns : kPanelBytes / element_,
                    RoundUp(columns_, kernels_.lanes));
  group_panels_ = CeilDiv(columns_, width_);
  const int64_t limit = std::max<int64_t>(kMaxWeightBlockBytes / (taps_ * width_ * element_), 1);
  // Whole cache lines of the image, where there is room.
  const int64_t unit = std::min(kCacheLine / element_, limit);
  slab_depth_ = std::min(RoundUp(CeilDiv(depth_, CeilDiv(depth_, limit)), unit), depth_);
  slabs_ = CeilDiv(depth_, slab_depth_);
  const auto is_whole_lines = [&](int64_t count) { return count * element_ % kCacheLine == 0; };
  narrow_ = op != Op::kConvWeightAdjoint && columns_ <= kMaxNarrowColumns &&
            is_whole_lines(depth_) && is_whole_lines(slab_depth_);
}

double WeightBlocks::Nanoseconds(int64_t pixels) const {
  const double bytes_per_nanosecond = depthwise_ ? 60 : 180;  // Multiplied and added.
  return static_cast<double>(pixels) * static_cast<double>(bytes()) / bytes_per_nanosecond;
}

int64_t WeightBlocks::PrefetchStep(int64_t rows) const {
  return std::min(CeilDiv(std::min(width_, kernels_.strip_columns) * element_,
                          CeilDiv(rows, kernels_.strip_rows)),
                  kCacheLine);
}

WeightBlocks::Block WeightBlocks::At(int64_t index) const {
  const int64_t panel = index / slabs_;
  const int64_t group = panel / group_panels_;
  const int64_t column = panel % group_panels_ * width_;
  const int64_t channel = index % slabs_ * slab_depth_;
  const int64_t plain =
      group * columns_ * depth_ * taps_ + column * column_stride_ + channel * depth_stride_;
  return {.first_column = group * columns_ + column,
          .first_read = depthwise_ ? column : group * depth_ + channel,
          .columns = std::min(width_, columns_ - column),
          .depth = std::min(slab_depth_, depth_ - channel),
          .packed_offset = (panel * depth_ + channel) * taps_ * width_ * element_,
          .plain_offset = plain * element_};
}

Lattice WeightBlocks::Taps(const Box& box, const Block& block, int64_t image_channels) const {
  Lattice taps = box.taps.Scaled(image_channels, block.depth * width_);
  taps.origin.first += block.first_read;
  return taps;
}

Lattice WeightBlocks::Terms(const Box& box, const Block& block, int64_t image_channels) const {
  Lattice terms = Taps(box, block, image_channels);
  terms.Append({block.depth, {1, width_}});
  return terms;
}

void WeightBlocks::SetRuns(const Box& box, const Block& block, int64_t image_channels,
                           Offsets* table, TableProduct& product) const {
  if (!narrow_) return Terms(box, block, image_channels).SetRuns(table, product);
  product.runs = Taps(box, block, image_channels).List(table);
  product.run_length = block.depth;
}

StridedBlock WeightBlocks::PlainTap(const Block& block, const std::byte* plain, int64_t tap) const {
  return {const_cast<std::byte*>(plain) + block.plain_offset + tap * element_, depth_stride_,
          column_stride_};
}

StridedBlock WeightBlocks::PackedTap(const Block& block, const std::byte* packed,
                                     int64_t tap) const {
  const int64_t offset = block.packed_offset + tap * block.depth * width_ * element_;
  std::byte* const corner = const_cast<std::byte*>(packed) + offset;
  return narrow_ ? StridedBlock{corner, 1, block.depth} : StridedBlock{corner, width_, 1};
}

void WeightBlocks::Pack(const Block& block, const std::byte* plain, std::byte* packed) const {
  if (block.columns < width_) std::memset(packed + block.packed_offset, 0, BytesOf(block));
  for (int64_t tap = 0; tap < taps_; ++tap) {
    StridedCopy(element_, PlainTap(block, plain, tap), PackedTap(block, packed, tap), block.depth,
                block.columns);
  }
}

void WeightBlocks::Unpack(const Block& block, const std::byte* packed, std::byte* plain) const {
  const auto transposed = [](StridedBlock view) {
    return StridedBlock{view.data, view.column_stride, view.row_stride};
  };
  for (int64_t tap = 0; tap < taps_; ++tap) {
    StridedCopy(element_, transposed(PackedTap(block, packed, tap)),
                transposed(PlainTap(block, plain, tap)), block.columns, block.depth);
  }
}

Buffer::Recipe WeightBlocks::RecipeFor(const std::byte* plain) const {
  return {&kernels_, plain, Paired(depth_, taps_), Paired(groups_, columns_) * (adjoint_ ? -1 : 1)};
}

absl::StatusOr<const std::byte*> WeightBlocks::Packed(const Frame& frame, Location weights,
                                                      const ThreadPool& pool,
                                                      Buffer::Ptr& temporary) const {
  const std::byte* const plain = frame.At(weights);
  const auto pack = [&](std::byte* packed) {
    pool.For(blocks(), 4 * CopyNanoseconds(bytes()), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) Pack(At(i), plain, packed);
    });
  };
  return Rearranged(frame.blocks[weights.block].buffer, RecipeFor(plain), bytes(), temporary, pack);
}

absl::StatusOr<const std::byte*> Rearranged(Buffer* buffer, const Buffer::Recipe& recipe,
                                            int64_t bytes, Buffer::Ptr& temporary,
                                            absl::FunctionRef<void(std::byte*)> fill) {
  if (buffer != nullptr && buffer->sealed()) return buffer->Derived(recipe, bytes, fill);
  GW_ASSIGN_OR_RETURN(temporary, Buffer::Allocate(bytes));
  fill(temporary->data());
  return temporary->data();
}

}  // namespace gradwire::cpu
