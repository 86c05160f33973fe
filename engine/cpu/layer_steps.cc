#include "engine/cpu/layer_steps.h"

#include "engine/cpu/kernels/normalize.h"
#include "engine/cpu/row_writer.h"
#include "engine/program/layer.h"

namespace gradwire::cpu {
namespace {

// Normalize and NormalizeTangent. The scale and the bias are in the chain.
class NormalizeStep : public Step {
 public:
  NormalizeStep(const StepSource& source, RowWriter writer)
      : Step(source, CopyNanoseconds(writer.rows() * (writer.row_bytes() + kBytesPerRow)) +
                         writer.nanoseconds()),
        writer_(std::move(writer)),
        kernel_(FindNormalizeKernel(source.anchor().type.dtype)),
        normalization_(Normalization::FromAttributes(source.anchor().attributes)),
        x_(source.operand(0)) {
    if (source.anchor().op == Op::kNormalizeTangent) t_ = source.operand(1);
  }

  absl::Status Run(const Frame& frame) const override {
    Chain::Failure failure = nullptr;
    ParallelFor(writer_.rows(), [&](int64_t begin, int64_t end) {
      writer_.Write(frame, begin, end, failure, [&](int64_t first, int64_t rows, std::byte* out) {
        const int64_t offset = first * writer_.row_bytes();
        kernel_({frame.At(x_) + offset, t_ ? frame.At(*t_) + offset : nullptr, rows,
                 writer_.columns(), normalization_.centred, normalization_.epsilon},
                out);
      });
    });
    return Chain::ToStatus(failure);
  }

 private:
  static constexpr int64_t kBytesPerRow = 512;  // What its statistics cost, as that much more row.

  RowWriter writer_;
  NormalizeKernel kernel_;
  Normalization normalization_;
  Location x_;
  std::optional<Location> t_;
};

}  // namespace

StepPtr MakeLayerStep(const StepSource& source) {
  if (source.anchor().op == Op::kAttention) return MakeAttentionStep(source);
  return std::make_unique<NormalizeStep>(source, RowWriter(source));
}

}  // namespace gradwire::cpu
