// Sees through the instructions that only move data, for kernels that read with strides.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/program/builder.h"

namespace gradwire {

// Where a stack of matrices lies within a tensor, in elements.
struct StridedMatrices {
  int64_t offset = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  Dims stack_shape;  // Its positions, in row-major order, are the matrices.
  Dims stack_strides;
};

// Some of the elements of `source`, in another order. It has no shape, so a reshape leaves it be.
class StridedView {
 public:
  // `x` where it is.
  explicit StridedView(Value x) : source_(x), runs_{{x.size(), 1}} {}
  // `x` in whatever it was reshaped, transposed, sliced or broadcast from.
  static StridedView Behind(Value x);

  Value source() const { return source_; }

  // These take the view to be of `shape`, and are empty where no strides would do.
  std::optional<StridedView> BroadcastTo(DimSpan shape, DimSpan target) const;
  // An axis of size 1 has a stride of 1.
  std::optional<StridedMatrices> AsMatrices(DimSpan shape) const;

 private:
  struct Run {
    int64_t size;
    int64_t stride;
  };
  using Runs = absl::InlinedVector<Run, 4>;
  using Axes = std::vector<Runs>;

  static StridedView Behind(Value x, int depth);
  // The view of `x`, given this one of its operand.
  std::optional<StridedView> After(Value x) const;
  std::optional<Axes> Split(DimSpan shape) const;
  StridedView Joined(const Axes& axes) const;

  Value source_;
  int64_t offset_ = 0;
  Runs runs_;  // Nested loops, from the outermost in, that visit the elements in order.
};

}  // namespace gradwire
