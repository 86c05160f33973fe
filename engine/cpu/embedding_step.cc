// A ScatterAdd of rows into a table, a band at a time. Each band goes straight through the chain,
// so an optimiser's update of an embedding never stores its mostly zero gradient.

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/cpu/layer_steps.h"
#include "engine/cpu/row_writer.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

class EmbeddingGradientStep : public Step {
 public:
  EmbeddingGradientStep(const StepSource& source, RowWriter writer)
      : Step(source,
             CopyNanoseconds(source.operand_type(0).bytes() + source.anchor().type.bytes()) +
                 writer.nanoseconds()),
        writer_(std::move(writer)),
        add_(FindElementwiseKernel(Op::kAdd, source.anchor().type.dtype)),
        count_(source.operand_type(1).size()),
        updates_(source.operand(0)),
        indices_(source.operand(1)),
        origin_(source.anchor().origin) {}

  absl::Status Run(const Frame& frame) const override {
    const int64_t length = writer_.rows();
    const DimSpan indices(reinterpret_cast<const int64_t*>(frame.At(indices_)), count_);
    GW_RETURN_IF_ERROR(CheckIndices(indices, -length, length, origin_, "index"));
    GW_ASSIGN_OR_RETURN(const Buffer::Ptr memory,
                        Buffer::Allocate(count_ * int64_t{sizeof(Entry)}));
    const absl::Span<Entry> entries(reinterpret_cast<Entry*>(memory->data()), count_);
    for (int64_t i = 0; i < count_; ++i)
      entries[i] = {indices[i] + (indices[i] < 0 ? length : 0), i};
    std::ranges::sort(entries);

    Chain::Failure failure = nullptr;
    ParallelFor(length, [&](int64_t begin, int64_t end) {
      const int64_t row_bytes = writer_.row_bytes();
      const Entry* next = std::ranges::lower_bound(entries, Entry{begin, 0});
      writer_.Write(frame, begin, end, failure, [&](int64_t first, int64_t rows, std::byte* out) {
        std::memset(out, 0, rows * row_bytes);
        for (; next != entries.end() && next->first < first + rows; ++next) {
          const BlockOperand sum{out + (next->first - first) * row_bytes, 0, false};
          const BlockOperand operands[] = {
              sum, sum, {frame.At(updates_) + next->second * row_bytes, 0, false}};
          add_(operands, 1, writer_.columns());
        }
      });
    });
    return Chain::ToStatus(failure);
  }

 private:
  // A row of the table and one of the updates. Sorted, each sum keeps the order of the indices.
  using Entry = std::pair<int64_t, int64_t>;

  RowWriter writer_;
  ElementwiseKernel add_;
  int64_t count_;
  Location updates_;
  Location indices_;
  Origin origin_;
};

}  // namespace

StepPtr MakeEmbeddingGradientStep(const StepSource& source) {
  return std::make_unique<EmbeddingGradientStep>(source, RowWriter(source));
}

}  // namespace gradwire::cpu
