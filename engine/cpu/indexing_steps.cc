// Gather and its adjoint, ScatterAdd. Both move rows between a table [outer, length, inner] and a
// selection from it [outer, index count, inner].

#include <algorithm>
#include <cstring>

#include "engine/cpu/kernels/elementwise.h"
#include "engine/cpu/layer_steps.h"
#include "engine/tensor/status.h"

namespace gradwire::cpu {
namespace {

class IndexingStep : public Step {
 public:
  IndexingStep(const StepSource& source, const TensorType& table, const TensorType& selection)
      : Step(source, CopyNanoseconds(2 * selection.bytes() + source.anchor().type.bytes())),
        threads_(source.pool.ThreadsFor(nanoseconds())),
        dtype_(table.dtype),
        split_(table.shape, source.anchor().attributes[0]),
        row_bytes_(split_.inner * SizeOf(table.dtype)),
        lists_(Product(DimSpan(table.shape).first(source.anchor().attributes[1]))),
        count_(source.operand_type(1).size() / lists_),
        from_(source.operand(0)),
        indices_(source.operand(1)),
        to_(source.result()),
        origin_(source.anchor().origin) {
    if (source.anchor().op == Op::kScatterAdd) add_ = FindElementwiseKernel(Op::kAdd, table.dtype);
  }

  absl::Status Run(const Frame& frame) const override {
    const DimSpan indices(reinterpret_cast<const int64_t*>(frame.At(indices_)), lists_ * count_);
    GW_RETURN_IF_ERROR(CheckIndices(indices, -split_.length, split_.length, origin_, "index"));
    if (add_ != nullptr) {
      ScatterAdd(frame.At(from_), indices, frame.At(to_));
    } else if (row_bytes_ == 4) {
      Gather<4>(frame.At(from_), indices, frame.At(to_));
    } else if (row_bytes_ == 8) {
      Gather<8>(frame.At(from_), indices, frame.At(to_));
    } else {
      Gather<0>(frame.At(from_), indices, frame.At(to_));
    }
    return absl::OkStatus();
  }

 private:
  static int64_t RowOf(int64_t index, int64_t length) { return index < 0 ? index + length : index; }

  const int64_t* ListOf(DimSpan indices, int64_t outer) const {
    return indices.data() + (lists_ == 1 ? 0 : outer / (split_.outer / lists_) * count_);
  }

  // A known row size turns the copy into one move.
  template <int64_t kRowBytes>
  void Gather(const std::byte* table, DimSpan indices, std::byte* selection) const {
    ParallelFor(split_.outer * count_, [&](int64_t begin, int64_t end) {
      // Locals, which no copy of bytes can change.
      const int64_t length = split_.length;
      const int64_t count = count_;
      const int64_t size = kRowBytes != 0 ? kRowBytes : row_bytes_;
      std::byte* to = selection + begin * size;
      for (int64_t outer = begin / count; outer * count < end; ++outer) {
        const std::byte* const plane = table + outer * length * size;
        const int64_t* const list = ListOf(indices, outer);
        const int64_t last = std::min(end - outer * count, count);
        for (int64_t i = std::max<int64_t>(begin - outer * count, 0); i < last; ++i, to += size) {
          std::memcpy(to, plane + RowOf(list[i], length) * size, size);
        }
      }
    });
  }

  // A row of one number is not worth the call of a kernel.
  void ScatterAdd(std::byte* selection, DimSpan indices, std::byte* table) const {
    if (split_.inner == 1 && dtype_ == DType::kFloat32) {
      return ScatterRows(selection, indices, table, kAddNumber<float>);
    }
    if (split_.inner == 1 && dtype_ == DType::kFloat64) {
      return ScatterRows(selection, indices, table, kAddNumber<double>);
    }
    ScatterRows(selection, indices, table, [&](std::byte* sum, std::byte* term) {
      const BlockOperand operands[] = {{sum, 0, false}, {sum, 0, false}, {term, 0, false}};
      add_(operands, 1, split_.inner);
    });
  }

  template <typename T>
  static constexpr auto kAddNumber = [](std::byte* sum, const std::byte* term) {
    *reinterpret_cast<T*>(sum) += *reinterpret_cast<const T*>(term);
  };

  // Each thread owns some rows of the table, so that sums keep the order of the indices.
  template <typename AddRow>
  void ScatterRows(std::byte* selection, DimSpan indices, std::byte* table,
                   const AddRow& add_row) const {
    const int64_t length = split_.length;
    const int64_t rows = split_.outer * length;
    // No more shares than threads, as each goes through all the indices of its planes.
    ParallelFor(threads_, [&](int64_t first_share, int64_t end_share) {
      const int64_t begin = rows * first_share / threads_;
      const int64_t end = rows * end_share / threads_;
      std::memset(table + begin * row_bytes_, 0, (end - begin) * row_bytes_);
      for (int64_t outer = begin / length; outer * length < end; ++outer) {
        const int64_t* list = ListOf(indices, outer);
        for (int64_t i = 0; i < count_; ++i) {
          const int64_t row = outer * length + RowOf(list[i], length);
          if (row < begin || row >= end) continue;
          add_row(table + row * row_bytes_, selection + (outer * count_ + i) * row_bytes_);
        }
      }
    });
  }

  int threads_;
  DType dtype_;
  AxisSplit split_;
  int64_t row_bytes_;
  int64_t lists_;  // Of indices: one for each place in the axes that they share with the table.
  int64_t count_;  // In each list.
  Location from_;
  Location indices_;
  Location to_;
  Origin origin_;
  ElementwiseKernel add_ = nullptr;
};

}  // namespace

StepPtr MakeIndexingStep(const StepSource& source) {
  if (!source.group.chain.empty()) return MakeEmbeddingGradientStep(source);
  const TensorType& operand = source.operand_type(0);
  const TensorType& result = source.anchor().type;
  return source.anchor().op == Op::kGather
             ? std::make_unique<IndexingStep>(source, operand, result)
             : std::make_unique<IndexingStep>(source, result, operand);
}

}  // namespace gradwire::cpu
