// Reductions over a run of axes.

#include <algorithm>

#include "engine/cpu/kernels/reduce.h"
#include "engine/cpu/step.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

class ReduceStep : public Step {
 public:
  explicit ReduceStep(const StepSource& source)
      : Step(source, CopyNanoseconds(source.operand_type(0).bytes())),
        kernel_(FindReduceKernel(source.anchor().op, source.operand_type(0).dtype)),
        split_(source.operand_type(0).shape, source.anchor().attributes[0],
               source.anchor().attributes[1]),
        element_(SizeOf(source.operand_type(0).dtype)),
        result_element_(SizeOf(source.anchor().type.dtype)),
        strips_(CeilDiv(split_.inner, kMaxReduceWidth)),
        from_(source.operand(0)),
        to_(source.result()) {
    // With few results, threads share out the reduced axis, in parts that depend on the shape
    // alone.
    constexpr int64_t kMinPartElements = int64_t{32} << 10;
    constexpr int64_t kMaxTasks = 64;
    if (source.anchor().op == Op::kArgMax) return;
    const int64_t elements = split_.length * std::min(split_.inner, kMaxReduceWidth);
    parts_ = std::max<int64_t>(
        1, std::min(elements / kMinPartElements, kMaxTasks / (split_.outer * strips_)));
  }

  absl::Status Run(const Frame& frame) const override {
    if (parts_ == 1) {
      ParallelFor(split_.outer * strips_, [&](int64_t begin, int64_t end) {
        Reduce(frame.At(from_), split_.length, begin, end, frame.At(to_));
      });
      return absl::OkStatus();
    }
    // [outer, parts, inner]
    const int64_t row_bytes = split_.inner * element_;
    GW_ASSIGN_OR_RETURN(const Buffer::Ptr partial,
                        Buffer::Allocate(split_.outer * parts_ * row_bytes));
    ParallelFor(split_.outer * parts_, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = split_.length * (task % parts_) / parts_;
        const int64_t last = split_.length * (task % parts_ + 1) / parts_;
        Reduce(frame.At(from_) + (task / parts_ * split_.length + first) * row_bytes, last - first,
               0, strips_, partial->data() + task * row_bytes);
      }
    });
    Reduce(partial->data(), parts_, 0, split_.outer * strips_, frame.At(to_));
    return absl::OkStatus();
  }

 private:
  // Reduces strips [begin, end) of a tensor [any, length, inner], counted across its first axis.
  void Reduce(const std::byte* from, int64_t length, int64_t begin, int64_t end,
              std::byte* to) const {
    if (strips_ == 1) {
      return kernel_(from + begin * length * split_.inner * element_,
                     {end - begin, length, split_.inner, split_.inner},
                     to + begin * split_.inner * result_element_);
    }
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t outer = strip / strips_;
      const int64_t column = strip % strips_ * kMaxReduceWidth;
      kernel_(from + (outer * length * split_.inner + column) * element_,
              {1, length, std::min(kMaxReduceWidth, split_.inner - column), split_.inner},
              to + (outer * split_.inner + column) * result_element_);
    }
  }

  ReduceKernel kernel_;
  AxisSplit split_;
  int64_t element_;
  int64_t result_element_;
  int64_t strips_;
  int64_t parts_ = 1;
  Location from_;
  Location to_;
};

}  // namespace

StepPtr MakeReduceStep(const StepSource& source) { return std::make_unique<ReduceStep>(source); }

}  // namespace gradwire::cpu
