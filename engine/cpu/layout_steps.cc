// Transpose, Slice, Unslice and Concat, which are all copies between strided views.

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/cpu/kernels/strided_copy.h"
#include "engine/cpu/step.h"

namespace gradwire::cpu {
namespace {

// Every element of `shape`, as planes that are each cut into bands of rows.
class Copy {
 public:
  Copy(Dims shape, int64_t element, const View& from, const View& to)
      : element_(element),
        from_(from.location),
        to_(to.location),
        strides_{from.strides, to.strides} {
    CollapseAxes(shape, absl::MakeSpan(strides_), 2);
    // In a transposition, the rows are taken along the axis that is dense in the source.
    const size_t row_axis = shape.size() - 2;
    const size_t dense_axis = std::ranges::find(strides_[0], 1) - strides_[0].begin();
    if (dense_axis < row_axis) {
      for (Dims* dims : {&shape, &strides_.front(), &strides_.back()})
        std::swap((*dims)[dense_axis], (*dims)[row_axis]);
    }
    plane_shape_.assign(shape.begin(), shape.end() - 2);
    rows_ = shape[row_axis];
    columns_ = shape.back();
    band_rows_ = RoundUp(CeilDiv(kBandElements, columns_), kCacheLine / element);
    bands_ = CeilDiv(rows_, band_rows_);
  }

  int64_t tasks() const { return Product(plane_shape_) * bands_; }

  void Run(const Frame& frame, int64_t task) const {
    const int64_t row = task % bands_ * band_rows_;
    const auto corner = [&](Location location, const Dims& strides) {
      const int64_t row_stride = strides[strides.size() - 2];
      const int64_t offset = OffsetOf(task / bands_, plane_shape_, strides) + row * row_stride;
      return StridedBlock{frame.At(location) + offset * element_, row_stride, strides.back()};
    };
    StridedCopy(element_, corner(from_, strides_[0]), corner(to_, strides_[1]),
                std::min(band_rows_, rows_ - row), columns_);
  }

 private:
  static constexpr int64_t kBandElements = 4096;

  int64_t element_;
  Location from_;
  Location to_;
  std::array<Dims, 2> strides_;  // From, to.
  Dims plane_shape_;
  int64_t rows_;
  int64_t columns_;
  int64_t band_rows_;
  int64_t bands_;
};

class LayoutStep : public Step {
 public:
  explicit LayoutStep(const StepSource& source)
      : Step(source, CopyNanoseconds(2 * source.anchor().type.bytes())), result_(source.result()) {
    const Instruction& instruction = source.anchor();
    const Dims& attributes = instruction.attributes;
    const TensorType& type = instruction.type;
    int64_t joined = 0;
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const TensorType& operand = source.operand_type(i);
      View from = Whole(source.operand(i), operand);
      View to = Whole(result_, type);
      Dims shape = type.shape;
      if (instruction.op == Op::kTranspose) {
        const Dims dense = from.strides;
        std::ranges::transform(attributes, from.strides.begin(),
                               [&](int64_t axis) { return dense[axis]; });
      } else if (instruction.op == Op::kSlice) {
        from = Sliced(from.location, operand, attributes);
      } else if (instruction.op == Op::kUnslice) {
        shape = operand.shape;
        to = Sliced(result_, type, attributes);
        zeroed_bytes_ = type.bytes();
      } else {
        shape = operand.shape;
        to = Sliced(result_, type, {attributes[0], joined, 1});
        joined += shape[attributes[0]];
      }
      const Copy& copy = copies_.emplace_back(std::move(shape), SizeOf(type.dtype), from, to);
      first_task_.push_back(first_task_.back() + copy.tasks());
    }
  }

  absl::Status Run(const Frame& frame) const override {
    if (zeroed_bytes_ != 0) std::memset(frame.At(result_), 0, zeroed_bytes_);
    ParallelFor(first_task_.back(), [&](int64_t begin, int64_t end) {
      size_t copy = 0;
      for (int64_t task = begin; task < end; ++task) {
        while (task >= first_task_[copy + 1]) ++copy;
        copies_[copy].Run(frame, task - first_task_[copy]);
      }
    });
    return absl::OkStatus();
  }

 private:
  Location result_;
  int64_t zeroed_bytes_ = 0;
  std::vector<Copy> copies_;
  std::vector<int64_t> first_task_ = {0};  // Of each copy, and then the total.
};

}  // namespace

StepPtr MakeLayoutStep(const StepSource& source) { return std::make_unique<LayoutStep>(source); }

}  // namespace gradwire::cpu
