// Writes the result of a step that computes whole rows, through its group's chain if it has one.
#pragma once

#include <algorithm>
#include <optional>

#include "engine/cpu/chain.h"

namespace gradwire::cpu {

class RowWriter {
 public:
  explicit RowWriter(const StepSource& source)
      : result_(source.result()),
        columns_(source.anchor().type.shape.back()),
        rows_(source.anchor().type.size() / columns_),
        row_bytes_(source.anchor().type.bytes() / rows_),
        band_rows_(std::max<int64_t>(Chain::kBlockElements / columns_, 1)) {
    if (!source.group.chain.empty()) epilogue_.emplace(source);
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t row_bytes() const { return row_bytes_; }
  double nanoseconds() const { return epilogue_ ? epilogue_->nanoseconds() : 0; }

  // Calls fill(first row, row count, where to put them) on bands that cover [begin, end), in order.
  template <typename Fill>
  void Write(const Frame& frame, int64_t begin, int64_t end, Chain::Failure& failure,
             const Fill& fill) const {
    if (!epilogue_) return fill(begin, end - begin, frame.At(result_) + begin * row_bytes_);
    std::byte* const scratch = KernelScratch(epilogue_->scratch_bytes() + band_rows_ * row_bytes_);
    std::byte* const band = scratch + epilogue_->scratch_bytes();
    for (int64_t row = begin; row < end; row += band_rows_) {
      const int64_t count = std::min(band_rows_, end - row);
      fill(row, count, band);
      epilogue_->Run(frame, {0, row, count, 0, columns_}, {band, columns_, false}, scratch,
                     failure);
    }
  }

 private:
  Location result_;
  int64_t columns_;
  int64_t rows_;
  int64_t row_bytes_;
  int64_t band_rows_;
  std::optional<Chain> epilogue_;
};

}  // namespace gradwire::cpu
