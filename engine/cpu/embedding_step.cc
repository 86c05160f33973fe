// A ScatterAdd of rows into a table, a band at a time. Each band goes straight through the chain,
// so an optimiser's update of an embedding never stores its mostly zero gradient. An update in
// place that changes nothing where the gradient is zero visits only the rows that have one.

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "engine/cpu/layer_steps.h"
#include "engine/cpu/row_writer.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

// A result of a chain, and a tensor from outside it.
using SamePlaces = std::vector<std::pair<Location, Location>>;

// What each result equals where the anchor is zero. Empty unless all equal something.
SamePlaces ResultsAtZero(const StepSource& source) {
  const Program& program = source.program;
  absl::flat_hash_set<ValueId> zeros = {source.group.anchor.value_or(0)};
  absl::flat_hash_map<ValueId, ValueId> unchanged;
  for (const ValueId id : source.group.chain) {
    const Op op = program[id].op;
    const auto& operands = program[id].operands;
    if (op == Op::kZeroMul && (zeros.contains(operands[0]) || zeros.contains(operands[1]))) {
      zeros.insert(id);
    } else if ((op == Op::kAdd || op == Op::kSub) && zeros.contains(operands[1]) &&
               program[operands[0]].op == Op::kInput &&
               program[operands[0]].type == program[id].type) {
      unchanged[id] = operands[0];
    }
  }
  SamePlaces places;
  for (const ValueId id : source.group.results) {
    if (!unchanged.contains(id)) return {};
    places.emplace_back(source.memory.locations[id], source.memory.locations[unchanged[id]]);
  }
  return places;
}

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
        origin_(source.anchor().origin),
        at_zero_(ResultsAtZero(source)) {}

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
    if (!OnlyChangesListedRows(frame)) {
      ParallelFor(length, [&](int64_t begin, int64_t end) {
        WriteRows(frame, begin, end, std::ranges::lower_bound(entries, Entry{begin, 0}),
                  entries.end(), failure);
      });
      return Chain::ToStatus(failure);
    }
    for (const Entry* next = entries.begin(); next != entries.end();) {
      next = WriteRows(frame, next->first, next->first + 1, next, entries.end(), failure);
    }
    return Chain::ToStatus(failure);
  }

 private:
  // A row of the table and one of the updates. Sorted, each sum keeps the order of the indices.
  using Entry = std::pair<int64_t, int64_t>;

  bool OnlyChangesListedRows(const Frame& frame) const {
    return !at_zero_.empty() && std::ranges::all_of(at_zero_, [&](const auto& places) {
      return frame.At(places.first) == frame.At(places.second);
    });
  }

  // `next` is the first entry for these rows. Returns the first for later ones.
  const Entry* WriteRows(const Frame& frame, int64_t begin, int64_t end, const Entry* next,
                         const Entry* last, Chain::Failure& failure) const {
    const int64_t row_bytes = writer_.row_bytes();
    writer_.Write(frame, begin, end, failure, [&](int64_t first, int64_t rows, std::byte* out) {
      std::memset(out, 0, rows * row_bytes);
      for (; next != last && next->first < first + rows; ++next) {
        const BlockOperand sum{out + (next->first - first) * row_bytes, 0, false};
        const BlockOperand operands[] = {
            sum, sum, {frame.At(updates_) + next->second * row_bytes, 0, false}};
        add_(operands, 1, writer_.columns());
      }
    });
    return next;
  }

  RowWriter writer_;
  ElementwiseKernel add_;
  int64_t count_;
  Location updates_;
  Location indices_;
  Origin origin_;
  SamePlaces at_zero_;
};

}  // namespace

StepPtr MakeEmbeddingGradientStep(const StepSource& source) {
  return std::make_unique<EmbeddingGradientStep>(source, RowWriter(source));
}

}  // namespace gradwire::cpu
