// An element-wise chain on its own.

#include <algorithm>

#include "engine/cpu/chain.h"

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

}  // namespace

StepPtr MakeChainStep(const StepSource& source) {
  return std::make_unique<ChainStep>(source, Chain(source));
}

}  // namespace gradwire::cpu
