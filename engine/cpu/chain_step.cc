// An element-wise chain on its own, or with the sums of some of its results.

#include <algorithm>
#include <cstring>

#include "engine/cpu/chain.h"
#include "engine/cpu/kernels/reduce.h"
#include "engine/cpu/kernels/strided_copy.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

class ChainStep : public Step {
 public:
  ChainStep(const StepSource& source, Chain chain)
      : Step(source, chain.nanoseconds()),
        chain_(std::move(chain)),
        piece_columns_(std::min(chain_.columns(), Chain::kBlockElements)),
        piece_rows_(std::min(chain_.rows(), Chain::kBlockElements / piece_columns_)),
        across_(CeilDiv(chain_.columns(), piece_columns_)),
        down_(CeilDiv(chain_.rows(), piece_rows_)),
        pieces_(chain_.planes() * down_ * across_) {}

  absl::Status Run(const Frame& frame) const override {
    Chain::Failure failure = nullptr;
    ParallelFor(pieces_, [&](int64_t begin, int64_t end) {
      std::byte* scratch = KernelScratch(chain_.scratch_bytes());
      for (int64_t piece = begin; piece < end; ++piece) {
        const int64_t row = piece / across_ % down_ * piece_rows_;
        const int64_t column = piece % across_ * piece_columns_;
        chain_.Run(frame,
                   {piece / across_ / down_, row, std::min(piece_rows_, chain_.rows() - row),
                    column, std::min(piece_columns_, chain_.columns() - column)},
                   {}, scratch, failure);
      }
      if (chain_.streams()) FinishStreaming();
    });
    return Chain::ToStatus(failure);
  }

 private:
  Chain chain_;
  int64_t piece_columns_;
  int64_t piece_rows_;
  int64_t across_;
  int64_t down_;
  int64_t pieces_;
};

// A task adds up a few blocks of terms element by element, and then the rows of that. Tasks depend
// on the shape alone, and their results are summed as any tensor's rows are.
class SummingChainStep : public Step {
 public:
  SummingChainStep(const StepSource& source, Chain chain)
      : Step(source, chain.nanoseconds()),
        chain_(std::move(chain)),
        block_rows_(chain_.block_rows(chain_.columns())),
        task_rows_(block_rows_ *
                   std::clamp<int64_t>(chain_.rows() / block_rows_ / kMinTasks, 1, kMaxTaskBlocks)),
        tasks_(CeilDiv(chain_.rows(), task_rows_)) {
    for (const ValueId id : source.group.sums) {
      const DType dtype = source.program[id].type.dtype;
      const Sum& sum = sums_.emplace_back(
          Sum{FindReduceKernel(Op::kReduceSum, dtype), chain_.sum_offsets()[sums_.size()],
              chain_.columns() * SizeOf(dtype), partial_bytes_, source.memory.locations[id]});
      partial_bytes_ += RoundUp(tasks_ * sum.row_bytes, kCacheLine);
    }
  }

  absl::Status Run(const Frame& frame) const override {
    GW_ASSIGN_OR_RETURN(const Buffer::Ptr partial, Buffer::Allocate(partial_bytes_));
    const int64_t columns = chain_.columns();
    Chain::Failure failure = nullptr;
    ParallelFor(tasks_, [&](int64_t begin, int64_t end) {
      std::byte* scratch = KernelScratch(chain_.scratch_bytes());
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = task * task_rows_;
        const int64_t rows = std::min(task_rows_, chain_.rows() - row);
        for (const Sum& sum : sums_)
          std::memset(scratch + sum.block, 0, block_rows_ * sum.row_bytes);
        chain_.Run(frame, {0, row, rows, 0, columns}, {}, scratch, failure);
        for (const Sum& sum : sums_) {
          sum.reduce(scratch + sum.block, {1, block_rows_, columns, columns},
                     partial->data() + sum.partial + task * sum.row_bytes);
        }
      }
    });
    for (const Sum& sum : sums_) {
      sum.reduce(partial->data() + sum.partial, {1, tasks_, columns, columns},
                 frame.At(sum.result));
    }
    return Chain::ToStatus(failure);
  }

 private:
  static constexpr int64_t kMaxTaskBlocks = 16;
  static constexpr int64_t kMinTasks = 4;  // Where there are blocks enough.

  struct Sum {
    ReduceKernel reduce;
    int64_t block;  // In scratch.
    int64_t row_bytes;
    int64_t partial;  // Where the rows of its tasks start.
    Location result;
  };

  Chain chain_;
  int64_t block_rows_;
  int64_t task_rows_;
  int64_t tasks_;
  std::vector<Sum> sums_;
  int64_t partial_bytes_ = 0;
};

}  // namespace

StepPtr MakeChainStep(const StepSource& source) {
  if (!source.group.sums.empty()) return std::make_unique<SummingChainStep>(source, Chain(source));
  return std::make_unique<ChainStep>(source, Chain(source));
}

}  // namespace gradwire::cpu
