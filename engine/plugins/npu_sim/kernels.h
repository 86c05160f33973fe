// The simulator's operators. They tile as a real core's would, and compute with the engine's
// kernels.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/plugins/npu_sim/core.h"
#include "engine/program/op.h"
#include "engine/tensor/dtype.h"

namespace gradwire::npu_sim {

// A tensor of half or float as a matrix, with strides in elements. One of 0 broadcasts.
struct Operand {
  DType dtype;
  int64_t row_stride;
  int64_t column_stride;  // 0 or 1.
};

struct ElementwiseKernel {
  std::optional<Op> op;  // Without one, it converts or broadcasts its operand.
  int64_t rows;
  int64_t columns;
  std::vector<Operand> operands;
  DType dtype;  // Of the result.

  void Run(std::span<const GlobalTensor> inputs, GlobalTensor output) const;
};

// It adds up in float, whatever the dtype.
struct MatMulKernel {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool transpose_a;
  bool transpose_b;
  DType dtype;
  bool multiplies_in_half;

  void Run(std::span<const GlobalTensor> inputs, GlobalTensor output) const;
};

}  // namespace gradwire::npu_sim
