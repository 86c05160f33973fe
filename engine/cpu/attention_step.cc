// A task takes a tile of one matrix's queries through the keys, a block at a time. It packs the
// block's keys and values, and then each band of queries gets its scores, their weights and the
// weighted values without leaving the first-level cache. Blocks depend on the shapes alone.

#include <algorithm>

#include "engine/compile/attention.h"
#include "engine/cpu/kernels/attention.h"
#include "engine/cpu/kernels/matmul.h"
#include "engine/cpu/layer_steps.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kMaxBlockKeys = 256;
constexpr int64_t kMaxTileQueries = 256;
constexpr int64_t kBandStrips = 2;

double Nanoseconds(const Attention& attention, const TensorType& result) {
  constexpr double kBytesPerNanosecond = 150;  // Multiplied and added.
  constexpr int64_t kSoftmaxDepth = 32;        // What a weight costs, as that much more depth.
  const int64_t query_bytes = result.bytes() / attention.value_depth;
  return static_cast<double>(query_bytes) *
         static_cast<double>(attention.keys *
                             (attention.depth + attention.value_depth + kSoftmaxDepth)) /
         kBytesPerNanosecond;
}

class AttentionStep : public Step {
 public:
  AttentionStep(const StepSource& source, Attention attention)
      : Step(source, Nanoseconds(attention, source.anchor().type)),
        a_(std::move(attention)),
        products_(FindMatMulKernels(source.anchor().type.dtype)),
        kernels_(FindAttentionKernels(source.anchor().type.dtype)),
        element_(SizeOf(source.anchor().type.dtype)),
        stack_(source.anchor().type.size() / a_.queries / a_.value_depth),
        tiles_(
            std::max(CeilDiv(a_.queries, kMaxTileQueries),
                     std::min(CeilDiv(source.pool.ThreadsFor(nanoseconds()), stack_), a_.queries))),
        block_keys_(std::min(a_.keys, kMaxBlockKeys)),
        band_rows_(kBandStrips * products_.strip_rows),
        score_stride_(RoundUp(block_keys_, products_.lanes)),
        sum_stride_(RoundUp(a_.value_depth, products_.lanes)),
        result_(source.result()) {
    for (size_t i = 0; i < a_.operands.size(); ++i) operands_.push_back(source.operand(i));
    const auto reserve = [&](int64_t elements) {
      return std::exchange(scratch_bytes_,
                           scratch_bytes_ + RoundUp(elements * element_, kCacheLine));
    };
    const int64_t tile_rows = CeilDiv(a_.queries, tiles_);
    keys_offset_ = reserve(a_.depth * RoundUp(block_keys_, products_.panel_columns));
    values_offset_ = reserve(block_keys_ * RoundUp(a_.value_depth, products_.panel_columns));
    scores_offset_ = reserve(band_rows_ * score_stride_);
    largest_offset_ = reserve(tile_rows * products_.lanes);
    totals_offset_ = reserve(tile_rows * products_.lanes);
    sums_offset_ = reserve(tile_rows * sum_stride_);
  }

  absl::Status Run(const Frame& frame) const override {
    ParallelFor(stack_ * tiles_, [&](int64_t begin, int64_t end) {
      std::byte* const scratch = KernelScratch(scratch_bytes_);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t tile = task % tiles_;
        RunTile(frame, task / tiles_, a_.queries * tile / tiles_, a_.queries * (tile + 1) / tiles_,
                scratch);
      }
    });
    return absl::OkStatus();
  }

 private:
  Matrix Whole(const Frame& frame, Attention::Operand operand, int64_t matrix) const {
    if (operand >= operands_.size()) return {nullptr, 0, 0};
    const StridedMatrices& view = a_.operands[operand];
    const int64_t offset = view.offset + OffsetOf(matrix, view.stack_shape, view.stack_strides);
    return {frame.At(operands_[operand]) + offset * element_, view.row_stride, view.column_stride};
  }

  Matrix From(Matrix matrix, int64_t row, int64_t column) const {
    matrix.data += (row * matrix.row_stride + column * matrix.column_stride) * element_;
    return matrix;
  }

  void RunTile(const Frame& frame, int64_t matrix, int64_t begin, int64_t end,
               std::byte* scratch) const {
    const Matrix q = Whole(frame, Attention::kQueries, matrix);
    const Matrix k = Whole(frame, Attention::kKeys, matrix);
    const Matrix v = Whole(frame, Attention::kValues, matrix);
    const Matrix bias = Whole(frame, Attention::kBias, matrix);
    const auto running = [&](int64_t row) {
      const int64_t vector_offset = (row - begin) * products_.lanes * element_;
      return RunningSoftmax{
          scratch + largest_offset_ + vector_offset, scratch + totals_offset_ + vector_offset,
          scratch + sums_offset_ + (row - begin) * sum_stride_ * element_, sum_stride_};
    };
    std::byte* const scores = scratch + scores_offset_;
    for (int64_t key = 0; key < a_.keys; key += block_keys_) {
      if (frame.stop.stop_requested()) return;
      const int64_t count = std::min(block_keys_, a_.keys - key);
      const Panels keys = products_.pack(From(k, 0, key), a_.depth, count,
                                         products_.PanelWidth(count), scratch + keys_offset_);
      const Panels values =
          products_.pack(From(v, key, 0), count, a_.value_depth,
                         products_.PanelWidth(a_.value_depth), scratch + values_offset_);
      for (int64_t row = begin; row < end; row += band_rows_) {
        const int64_t rows = std::min(band_rows_, end - row);
        const RunningSoftmax kept = running(row);
        products_.multiply(From(q, row, 0), keys, {rows, count, a_.depth, false}, scores,
                           score_stride_);
        kernels_.weigh({scores, score_stride_, rows, count, a_.scale, From(bias, row, key).data,
                        bias.row_stride},
                       kept, key == 0);
        products_.multiply({scores, score_stride_, 1}, values,
                           {rows, a_.value_depth, count, key > 0}, kept.sums, sum_stride_);
      }
    }
    const int64_t first = (matrix / a_.heads * a_.queries + begin) * a_.heads + matrix % a_.heads;
    kernels_.finish(running(begin), end - begin, a_.value_depth, a_.zeroes_nan,
                    frame.At(result_) + first * a_.value_depth * element_,
                    a_.heads * a_.value_depth);
  }

  Attention a_;
  const MatMulKernels& products_;
  const AttentionKernels& kernels_;
  int64_t element_;  // Bytes.
  int64_t stack_;
  int64_t tiles_;  // In each matrix.
  int64_t block_keys_;
  int64_t band_rows_;
  int64_t score_stride_;
  int64_t sum_stride_;
  std::vector<Location> operands_;
  Location result_;
  int64_t keys_offset_ = 0;  // In scratch.
  int64_t values_offset_ = 0;
  int64_t scores_offset_ = 0;
  int64_t largest_offset_ = 0;
  int64_t totals_offset_ = 0;
  int64_t sums_offset_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

StepPtr MakeAttentionStep(const StepSource& source) {
  return std::make_unique<AttentionStep>(source,
                                         Attention::FromAttributes(source.anchor().attributes));
}

}  // namespace gradwire::cpu
