// Softmax and the primitives built around it, a row at a time.

#include "engine/cpu/kernels/softmax.h"
#include "engine/cpu/step.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

double Nanoseconds(const TensorType& logits) {
  constexpr int64_t kBytesPerRow = 128;  // What a row's two reductions cost, as that much more row.
  const int64_t rows = logits.size() / logits.shape.back();
  return static_cast<double>(logits.bytes() + rows * kBytesPerRow) / 8;
}

class SoftmaxStep : public Step {
 public:
  explicit SoftmaxStep(const StepSource& source)
      : Step(source, Nanoseconds(source.operand_type(0))),
        kernel_(FindSoftmaxKernel(source.anchor().op, source.anchor().type.dtype)),
        classes_(source.operand_type(0).shape.back()),
        rows_(source.operand_type(0).size() / classes_),
        row_bytes_(source.operand_type(0).bytes() / rows_),
        result_row_bytes_(source.anchor().type.bytes() / rows_),
        logits_(source.operand(0)),
        result_(source.result()),
        origin_(source.anchor().origin) {
    if (source.anchor().operands.size() > 1) labels_ = source.operand(1);
  }

  absl::Status Run(const Frame& frame) const override {
    const int64_t* labels = nullptr;
    if (labels_.block != Location::kNowhere) {
      labels = reinterpret_cast<const int64_t*>(frame.At(labels_));
      GW_RETURN_IF_ERROR(CheckIndices(DimSpan(labels, rows_), 0, classes_, origin_, "class label"));
    }
    ParallelFor(rows_, [&](int64_t begin, int64_t end) {
      kernel_(frame.At(logits_) + begin * row_bytes_, labels != nullptr ? labels + begin : nullptr,
              end - begin, classes_, frame.At(result_) + begin * result_row_bytes_);
    });
    return absl::OkStatus();
  }

 private:
  SoftmaxKernel kernel_;
  int64_t classes_;
  int64_t rows_;
  int64_t row_bytes_;
  int64_t result_row_bytes_;
  Location logits_;
  Location labels_;
  Location result_;
  Origin origin_;
};

}  // namespace

StepPtr MakeSoftmaxStep(const StepSource& source) { return std::make_unique<SoftmaxStep>(source); }

}  // namespace gradwire::cpu
