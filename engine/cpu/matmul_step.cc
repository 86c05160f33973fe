// A matrix product with its epilogue.
//
// The result is cut into tiles, one a task. A task goes through the shared axis a slab at a time:
// it packs that block of B, which then stays in the second-level cache, and sweeps strips of A
// across it. Once the last slab is in, each strip goes through the epilogue while it is still in
// cache. Slabs depend on the shapes alone, so no result depends on the threads.
//
// Meanwhile the kernel fetches what comes next from memory: the epilogue's operands, and the next
// block of B.

#include <algorithm>

#include "engine/cpu/chain.h"
#include "engine/cpu/matmul_panels.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kMaxTileColumns = 1024;
constexpr int64_t kMinPrefetchedBytes = int64_t{256} << 10;  // A smaller tensor may be in cache.

// The addresses for one call of the kernel to fetch.
class PrefetchList {
 public:
  // Rows [begin, end) of `memory`, as far as there is room.
  void Add(const MemoryRows& memory, int64_t begin, int64_t end) {
    int64_t count = count_;
    for (int64_t row = begin; row < end; ++row) {
      const std::byte* const start = memory.data + row * memory.stride_bytes;
      const int64_t bytes = std::min(memory.row_bytes, (kCapacity - count) * kPrefetchBytes);
      for (int64_t i = 0; i < bytes; i += kPrefetchBytes) addresses_[count++] = start + i;
    }
    count_ = count;
  }

  ProductExtent With(ProductExtent extent) const {
    extent.prefetch = addresses_;
    extent.prefetch_count = count_;
    return extent;
  }

 private:
  static constexpr int64_t kCapacity = 512;

  const std::byte* addresses_[kCapacity];
  int64_t count_ = 0;
};

class MatMulStep : public Step {
 public:
  MatMulStep(const StepSource& source, const MatMulProblem& problem, Chain epilogue)
      : Step(source, problem.Nanoseconds() + epilogue.nanoseconds()),
        p_(problem),
        kernels_(FindMatMulKernels(p_.dtype)),
        copy_(FindCastKernel(p_.dtype, p_.dtype)),
        epilogue_(std::move(epilogue)),
        slab_(EvenPiece(p_.depth, kMaxSlabBytes / p_.element, 1)),
        a_(source.operand(0)),
        b_(source, p_, slab_) {
    ChooseTiles(source.pool.ThreadsFor(nanoseconds()));
    ChoosePrefetches(source);
    if (p_.columns % kernels_.lanes == 0 && slab_ == p_.depth) home_ = epilogue_.product_home();
    // A strip of a transposed A takes a few bytes from each of many rows, which crowd the same
    // cache sets.
    constexpr int64_t kMinPackedBytes = int64_t{96} << 10;
    packs_a_ = p_.transpose_a && p_.rows * slab_ * p_.element > kMinPackedBytes;
    // Sums are kept for a whole tile between slabs, and otherwise only until their epilogue.
    band_rows_ = std::max<int64_t>(Chain::kBlockElements / tile_columns_ / kernels_.strip_rows, 1) *
                 kernels_.strip_rows;
    const int64_t sum_rows = slab_ < p_.depth ? tile_rows_ : band_rows_;
    const auto padded = [&](int64_t elements) {
      return RoundUp(elements * p_.element, kCacheLine);
    };
    sums_offset_ = epilogue_.scratch_bytes();
    packed_b_offset_ = sums_offset_ + padded(sum_rows * tile_columns_);
    packed_a_offset_ = packed_b_offset_ + b_.ScratchBytes(tile_columns_);
    scratch_bytes_ = packed_a_offset_ + padded(slab_ * kPackedRows);
  }

  absl::Status Run(const Frame& frame) const override {
    GW_ASSIGN_OR_RETURN(const PanelSource::Bound b, b_.BindPacked(frame));
    Chain::Failure failure = nullptr;
    ParallelFor(p_.batches * down_ * across_, [&](int64_t begin, int64_t end) {
      const Worker worker{frame, b, KernelScratch(scratch_bytes_), failure};
      for (int64_t task = begin; task < end; ++task) {
        const Chain::Region tile = TileOf(task);
        for (int64_t k = 0; k < p_.depth && !frame.stop.stop_requested(); k += slab_) {
          MemoryRows next;
          if (prefetches_b_ && k + slab_ < p_.depth) {
            next = b_.MemoryOf(b, BlockOf(tile, k + slab_));
          } else if (prefetches_b_ && task + 1 < end) {
            next = b_.MemoryOf(b, BlockOf(TileOf(task + 1), 0));
          }
          RunSlab(worker, tile, BlockOf(tile, k), next);
        }
      }
    });
    return Chain::ToStatus(failure);
  }

 private:
  static constexpr int64_t kPackedRows = 48;  // Whole strips and whole cache lines.

  struct Worker {
    const Frame& frame;
    PanelSource::Bound b;
    std::byte* scratch;
    Chain::Failure& failure;
  };

  void ChooseTiles(int threads) {
    const int64_t panel = kernels_.panel_columns;
    const int64_t strip = kernels_.strip_rows;
    tile_columns_ = EvenPiece(
        p_.columns, std::min(kMaxTileColumns, kMaxBlockBytes / p_.element / slab_), panel);
    // Tall tiles spread the cost of packing B; the limit keeps tasks short enough to cancel.
    const int64_t max_rows = slab_ < p_.depth ? kMaxBlockBytes / p_.element / tile_columns_ : 1024;
    across_ = CeilDiv(p_.columns, tile_columns_);
    down_ = CeilDiv(p_.rows, std::max<int64_t>(max_rows, 256));
    // Cuts further until the threads get equal shares, or shares too many to be far from equal.
    const auto uneven = [&] {
      const int64_t tasks = p_.batches * down_ * across_;
      return tasks % threads != 0 && tasks < int64_t{8} * threads;
    };
    while (uneven()) {
      const bool can_cut_columns = across_ < CeilDiv(p_.columns, panel);
      if (p_.rows / down_ >= (can_cut_columns ? 192 : 2 * strip)) {
        ++down_;
      } else if (can_cut_columns) {
        ++across_;
      } else {
        break;
      }
    }
    tile_rows_ = CeilDiv(p_.rows, down_);
    tile_columns_ = CeilDiv(CeilDiv(p_.columns, panel), across_) * panel;
  }

  void ChoosePrefetches(const StepSource& source) {
    prefetches_b_ =
        source.operand_type(1).bytes() >= kMinPrefetchedBytes && p_.rows >= kernels_.strip_rows;
    const TensorType& type = source.anchor().type;
    if (type.bytes() < kMinPrefetchedBytes) return;
    std::vector<ValueId> seen = source.group.Members();
    for (const ValueId link : source.group.chain) {
      for (const ValueId id : source.program[link].operands) {
        if (source.program[id].type != type || std::ranges::contains(seen, id)) continue;
        seen.push_back(id);
        prefetched_.push_back(source.memory.locations[id]);
      }
    }
  }

  // The plane of the result is its batch.
  Chain::Region TileOf(int64_t task) const {
    if (down_ * across_ == 1) return {task, 0, p_.rows, 0, p_.columns};
    const int64_t panels = CeilDiv(p_.columns, kernels_.panel_columns);
    const auto row = [&](int64_t i) { return p_.rows * i / down_; };
    const auto column = [&](int64_t j) {
      return std::min(p_.columns, panels * j / across_ * kernels_.panel_columns);
    };
    const int64_t i = task / across_ % down_;
    const int64_t j = task % across_;
    return {task / across_ / down_, row(i), row(i + 1) - row(i), column(j),
            column(j + 1) - column(j)};
  }

  PanelSource::Block BlockOf(const Chain::Region& tile, int64_t k) const {
    return {tile.plane, k, std::min(slab_, p_.depth - k), tile.first_column, tile.columns};
  }

  void RunSlab(const Worker& worker, const Chain::Region& tile, const PanelSource::Block& block,
               const MemoryRows& next_block) const {
    const Frame& frame = worker.frame;
    const int64_t sum_stride =
        home_ ? p_.columns : (tile.columns + kernels_.lanes - 1) & -kernels_.lanes;
    const int64_t group_rows = packs_a_ ? kPackedRows : tile.rows;
    const bool last = block.k + block.depth == p_.depth;
    const Panels b = b_.Get(worker.b, block, worker.scratch + packed_b_offset_);
    for (int64_t first = 0; first < tile.rows; first += group_rows) {
      const int64_t end = std::min(first + group_rows, tile.rows);
      Matrix a = p_.A(frame.At(a_), tile.plane, tile.first_row + first, block.k);
      if (packs_a_)
        a = PackTransposedA(a, end - first, block.depth, worker.scratch + packed_a_offset_);
      for (int64_t row = first; row < end; row += band_rows_) {
        const Chain::Region band{0, tile.plane * p_.rows + tile.first_row + row,
                                 std::min(band_rows_, end - row), tile.first_column, tile.columns};
        PrefetchList ahead;
        if (last) AddOperands(frame, band, ahead);
        if (next_block.rows > 0) {
          ahead.Add(next_block, next_block.rows * row / tile.rows,
                    next_block.rows * (row + band.rows) / tile.rows);
        }
        std::byte* sums =
            worker.scratch + sums_offset_ + (slab_ < p_.depth ? row * sum_stride * p_.element : 0);
        if (home_) {
          sums = frame.At(*home_) + (band.first_row * p_.columns + band.first_column) * p_.element;
        }
        kernels_.multiply(a, b, ahead.With({band.rows, band.columns, block.depth, block.k > 0}),
                          sums, sum_stride);
        if (last)
          epilogue_.Run(frame, band, {sums, sum_stride, false}, worker.scratch, worker.failure);
        a.data += band.rows * a.row_stride * p_.element;
      }
    }
  }

  void AddOperands(const Frame& frame, const Chain::Region& band, PrefetchList& ahead) const {
    for (const Location operand : prefetched_) {
      ahead.Add({frame.At(operand) + band.first_column * p_.element, 0, band.columns * p_.element,
                 p_.columns * p_.element},
                band.first_row, band.first_row + band.rows);
    }
  }

  Matrix PackTransposedA(const Matrix& a, int64_t rows, int64_t depth, std::byte* packed) const {
    const BlockOperand operands[] = {{packed, kPackedRows, false},
                                     {const_cast<std::byte*>(a.data), a.column_stride, false}};
    copy_(operands, depth, rows);
    return {packed, 1, kPackedRows};
  }

  MatMulProblem p_;
  const MatMulKernels& kernels_;
  ElementwiseKernel copy_;
  Chain epilogue_;
  int64_t slab_;
  Location a_;
  PanelSource b_;
  std::optional<Location> home_;      // Of the sums, if not in scratch.
  std::vector<Location> prefetched_;  // The epilogue's large operands of the result's type.
  int64_t down_ = 1;                  // Tiles.
  int64_t across_ = 1;
  int64_t tile_rows_ = 0;  // At most.
  int64_t tile_columns_ = 0;
  int64_t band_rows_ = 0;  // The rows that go through the epilogue together.
  bool packs_a_ = false;
  bool prefetches_b_ = false;
  int64_t sums_offset_ = 0;  // In scratch, which starts with the epilogue's.
  int64_t packed_b_offset_ = 0;
  int64_t packed_a_offset_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

StepPtr MakeMatMulStep(const StepSource& source) {
  const MatMulProblem problem(source);
  if (StepPtr thin = MakeThinMatMulStep(source, problem)) return thin;
  return std::make_unique<MatMulStep>(source, problem, Chain(source));
}

}  // namespace gradwire::cpu
