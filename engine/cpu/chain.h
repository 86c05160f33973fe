// Runs the element-wise instructions of a group over one block of its shape at a time, so that what
// passes between them stays in the first-level cache.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/cpu/kernels/elementwise.h"
#include "engine/cpu/step.h"

namespace gradwire::cpu {

// The group's shape is seen as planes of rows and columns, in as few planes as its broadcasts
// allow. After a product, or before sums, it is one plane whose columns are the last axis.
class Chain {
 public:
  // The most elements in one pass through the kernels.
  static constexpr int64_t kBlockElements = 2048;

  struct Region {
    int64_t plane;
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
  };

  // The first link to fail, from any thread.
  using Failure = std::atomic<const Origin*>;

  explicit Chain(const StepSource& source);

  int64_t planes() const { return Product(plane_shape_); }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  // Of a block with so many columns.
  int64_t block_rows(int64_t columns) const {
    return std::clamp(kBlockElements / columns, int64_t{1}, max_block_rows_);
  }
  int64_t scratch_bytes() const { return scratch_bytes_; }
  double nanoseconds() const { return nanoseconds_; }
  // If so, a thread that has run it calls FinishStreaming. Never after a product or before sums.
  bool streams() const { return streams_; }

  // Where in scratch each of the group's sums has its block, to which Run adds each block of terms.
  const std::vector<int64_t>& sum_offsets() const { return sum_offsets_; }

  // A tensor of the product's type in which it may be computed, so that its stores miss the cache
  // behind arithmetic, and need no copy.
  const std::optional<Location>& product_home() const { return product_home_; }

  // `product` holds the region's part of the MatMul's result, if the group has one.
  void Run(const Frame& frame, const Region& region, BlockOperand product, std::byte* scratch,
           Failure& failure) const;

  static absl::Status ToStatus(const Failure& failure);

 private:
  class Assembler;
  static constexpr int kMaxKernelOperands = 13;  // Of a joint kernel.

  // Where the kernels find one value.
  struct Slot {
    enum class Kind : uint8_t {
      kRegister,  // In scratch.
      kMemory,    // In its tensor.
      kSplat,     // One element a row in its tensor, repeated into scratch.
      kRepeated,  // One short row in its tensor, of which scratch has `fold_` copies.
      kProduct,
    };
    Kind kind = Kind::kRegister;
    int64_t element_bytes = 0;
    int64_t scratch_offset = 0;
    Location location;
    int64_t row_stride = 0;
    Dims plane_strides;
  };

  struct Link {
    ElementwiseKernel kernel;
    absl::InlinedVector<uint16_t, kMaxKernelOperands> slots;  // The results come first.
    Origin origin;
  };

  std::byte* Address(const Frame& frame, const Slot& slot, const Region& region) const;
  void RunBlock(const Frame& frame, const Region& block, BlockOperand product, std::byte* scratch,
                Failure& failure) const;

  bool RunLink(const Link& link, const BlockOperand* table, const Region& block) const;

  Dims plane_shape_;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  int64_t max_block_rows_ = kBlockElements;
  int64_t product_bytes_ = 0;
  std::optional<Location> product_home_;
  bool streams_ = false;
  bool stores_product_ = false;  // In the first link.
  int64_t fold_ = 1;             // So many short rows go through the kernels as one.
  std::vector<int64_t> sum_offsets_;
  std::vector<Slot> slots_;
  std::vector<Link> links_;
  int64_t scratch_bytes_ = 0;
  double nanoseconds_ = 0;
};

}  // namespace gradwire::cpu
