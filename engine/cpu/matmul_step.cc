// A matrix product with its epilogue.
//
// The result is cut into tiles, one a task. A task goes through the shared axis a slab at a time:
// it packs that block of B, which then stays in the second-level cache, and sweeps strips of A
// across it. Once the last slab is in, each strip goes through the epilogue while it is still in
// cache. Slabs depend on the shapes alone, so no result depends on the threads.

#include <algorithm>

#include "engine/cpu/chain.h"
#include "engine/cpu/kernels/matmul.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kMaxSlabBytes = 1536;                 // Of one row of A.
constexpr int64_t kMaxBlockBytes = int64_t{208} << 10;  // Of packed B, and of a tile of sums.
constexpr int64_t kLevel1Bytes = int64_t{24} << 10;
constexpr int64_t kMaxTileColumns = 1024;

// The size of the fewest equal pieces of `total` that are at most `limit`, in whole `unit`s.
int64_t EvenPiece(int64_t total, int64_t limit, int64_t unit) {
  const int64_t units = CeilDiv(total, unit);
  return unit * CeilDiv(units, CeilDiv(units, std::max<int64_t>(limit / unit, 1)));
}

struct Problem {
  explicit Problem(const StepSource& source) {
    const TensorType& a = source.operand_type(0);
    const TensorType& b = source.operand_type(1);
    const TensorType& result = source.anchor().type;
    transpose_a = source.anchor().attributes[0] != 0;
    transpose_b = source.anchor().attributes[1] != 0;
    element = SizeOf(result.dtype);
    shares_a = a.rank() == 2;
    shares_b = b.rank() == 2;
    // With one B for all, the batches of an A that is not transposed are just more rows.
    batches =
        shares_b && !transpose_a ? 1 : Product(DimSpan(result.shape).first(result.rank() - 2));
    columns = result.shape.back();
    rows = result.size() / columns / batches;
    depth = a.shape[a.rank() - (transpose_a ? 2 : 1)];
  }

  double Nanoseconds() const {
    constexpr double kBytesPerNanosecond = 180;  // Multiplied and added.
    // A few rows or columns cost as much as several, being bound by loads or wasting lanes.
    return static_cast<double>(batches * (rows + 2)) * static_cast<double>(RoundUp(columns, 8)) *
           static_cast<double>(depth * element) / kBytesPerNanosecond;
  }

  // From the given corner of one batch's matrix.
  Matrix View(const std::byte* data, bool transposed, int64_t height, int64_t width, int64_t batch,
              int64_t row, int64_t column) const {
    const int64_t row_stride = transposed ? 1 : width;
    const int64_t column_stride = transposed ? height : 1;
    const int64_t offset = batch * height * width + row * row_stride + column * column_stride;
    return {data + offset * element, row_stride, column_stride};
  }
  Matrix A(const std::byte* data, int64_t batch, int64_t row, int64_t k) const {
    return View(data, transpose_a, rows, depth, shares_a ? 0 : batch, row, k);
  }
  Matrix B(const std::byte* data, int64_t batch, int64_t k, int64_t column) const {
    return View(data, transpose_b, depth, columns, shares_b ? 0 : batch, k, column);
  }

  bool transpose_a;
  bool transpose_b;
  bool shares_a;  // Among all the batches.
  bool shares_b;
  int64_t element;  // Bytes.
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

class MatMulStep : public Step {
 public:
  MatMulStep(const StepSource& source, const Problem& problem, Chain epilogue)
      : Step(source, problem.Nanoseconds() + epilogue.nanoseconds()),
        p_(problem),
        kernels_(FindMatMulKernels(source.anchor().type.dtype)),
        epilogue_(std::move(epilogue)),
        a_(source.operand(0)),
        b_(source.operand(1)),
        slab_(EvenPiece(p_.depth, kMaxSlabBytes / p_.element, 1)) {
    ChooseTiles(source.pool.ThreadsFor(nanoseconds()));
    // Packing pays if B is used often, and its rows would otherwise crowd the same cache sets.
    reads_b_in_place_ = !p_.transpose_b && p_.columns % kernels_.lanes == 0 &&
                        (p_.depth * p_.columns * p_.element <= kLevel1Bytes ||
                         p_.columns <= kernels_.panel_columns);
    // The same goes for a transposed A, of which a strip takes a few bytes from each of many rows.
    packs_a_ = p_.transpose_a && p_.rows * slab_ * p_.element > 4 * kLevel1Bytes;
    // Sums are kept for a whole tile between slabs, and otherwise only until their epilogue.
    band_rows_ = std::max<int64_t>(Chain::kBlockElements / tile_columns_ / kernels_.strip_rows, 1) *
                 kernels_.strip_rows;
    const int64_t sum_rows = slab_ < p_.depth ? tile_rows_ : band_rows_;
    const auto padded = [&](int64_t elements) {
      return RoundUp(elements * p_.element, kCacheLine);
    };
    sums_offset_ = epilogue_.scratch_bytes();
    packed_b_offset_ = sums_offset_ + padded(sum_rows * tile_columns_);
    packed_a_offset_ = packed_b_offset_ + padded(slab_ * tile_columns_);
    scratch_bytes_ = packed_a_offset_ + padded(slab_ * kPackedRows);
  }

  absl::Status Run(const Frame& frame) const override {
    const std::byte* packed_b = nullptr;
    Buffer* const b = frame.blocks[b_.block].buffer;
    if (b != nullptr && b->sealed() && !reads_b_in_place_ && p_.shares_b) {
      GW_ASSIGN_OR_RETURN(packed_b, PackOnce(*b, frame.At(b_)));
    }
    Chain::Failure failure = nullptr;
    ParallelFor(p_.batches * down_ * across_, [&](int64_t begin, int64_t end) {
      std::byte* scratch = KernelScratch(scratch_bytes_);
      for (int64_t task = begin; task < end; ++task) {
        RunTile(frame, task, packed_b, scratch, failure);
      }
    });
    return Chain::ToStatus(failure);
  }

 private:
  static constexpr int64_t kPackedRows = 48;  // Whole strips and whole cache lines.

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

  // A weight is packed whole, slab after slab, and the copy stays with it.
  absl::StatusOr<const std::byte*> PackOnce(Buffer& buffer, const std::byte* b) const {
    const int64_t row_bytes = RoundUp(p_.columns, kernels_.panel_columns) * p_.element;
    const Buffer::Recipe recipe{&kernels_, b, p_.transpose_b ? -p_.depth : p_.depth, p_.columns};
    return buffer.Derived(recipe, p_.depth * row_bytes, [&](std::byte* packed) {
      for (int64_t k = 0; k < p_.depth; k += slab_) {
        kernels_.pack(p_.B(b, 0, k, 0), std::min(slab_, p_.depth - k), p_.columns,
                      packed + k * row_bytes);
      }
    });
  }

  Panels FindPanels(const Frame& frame, const Chain::Region& tile, int64_t k, int64_t depth,
                    const std::byte* packed_b, std::byte* scratch) const {
    const int64_t panel = kernels_.panel_columns;
    if (packed_b != nullptr) {
      const int64_t offset = k * RoundUp(p_.columns, panel) + tile.first_column * depth;
      return {packed_b + offset * p_.element, panel, panel * depth};
    }
    const Matrix b = p_.B(frame.At(b_), tile.plane, k, tile.first_column);
    if (reads_b_in_place_) return {b.data, b.row_stride, panel};
    kernels_.pack(b, depth, tile.columns, scratch + packed_b_offset_);
    return {scratch + packed_b_offset_, panel, panel * depth};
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

  void RunTile(const Frame& frame, int64_t task, const std::byte* packed_b, std::byte* scratch,
               Chain::Failure& failure) const {
    const Chain::Region tile = TileOf(task);
    const int64_t sum_stride = (tile.columns + kernels_.lanes - 1) & -kernels_.lanes;
    const int64_t group_rows = packs_a_ ? kPackedRows : tile.rows;
    for (int64_t k = 0; k < p_.depth && !frame.stop.stop_requested(); k += slab_) {
      const int64_t depth = std::min(slab_, p_.depth - k);
      const bool last = k + depth == p_.depth;
      const Panels b = FindPanels(frame, tile, k, depth, packed_b, scratch);
      for (int64_t first = 0; first < tile.rows; first += group_rows) {
        const int64_t end = std::min(first + group_rows, tile.rows);
        Matrix a = p_.A(frame.At(a_), tile.plane, tile.first_row + first, k);
        if (packs_a_) a = PackTransposedA(a, end - first, depth, scratch + packed_a_offset_);
        for (int64_t row = first; row < end; row += band_rows_) {
          const Chain::Region band{0, tile.plane * p_.rows + tile.first_row + row,
                                   std::min(band_rows_, end - row), tile.first_column,
                                   tile.columns};
          std::byte* sums =
              scratch + sums_offset_ + (slab_ < p_.depth ? row * sum_stride * p_.element : 0);
          kernels_.multiply(a, b, {band.rows, band.columns, depth, k > 0}, sums, sum_stride);
          if (last) epilogue_.Run(frame, band, {sums, sum_stride, false}, scratch, failure);
          a.data += band.rows * a.row_stride * p_.element;
        }
      }
    }
  }

  Matrix PackTransposedA(const Matrix& a, int64_t rows, int64_t depth, std::byte* packed) const {
    const BlockOperand operands[] = {{packed, kPackedRows, false},
                                     {const_cast<std::byte*>(a.data), a.column_stride, false}};
    copy_(operands, depth, rows);
    return {packed, 1, kPackedRows};
  }

  Problem p_;
  const MatMulKernels& kernels_;
  ElementwiseKernel copy_ = p_.element == 4 ? FindCastKernel(DType::kFloat32, DType::kFloat32)
                                            : FindCastKernel(DType::kFloat64, DType::kFloat64);
  Chain epilogue_;
  Location a_;
  Location b_;
  int64_t slab_;
  int64_t down_ = 1;  // Tiles.
  int64_t across_ = 1;
  int64_t tile_rows_ = 0;  // At most.
  int64_t tile_columns_ = 0;
  int64_t band_rows_ = 0;  // The rows that go through the epilogue together.
  bool reads_b_in_place_ = false;
  bool packs_a_ = false;
  int64_t sums_offset_ = 0;  // In scratch, which starts with the epilogue's.
  int64_t packed_b_offset_ = 0;
  int64_t packed_a_offset_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

StepPtr MakeMatMulStep(const StepSource& source) {
  return std::make_unique<MatMulStep>(source, Problem(source), Chain(source));
}

}  // namespace gradwire::cpu
