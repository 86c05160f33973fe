// Vector kernels for the element-wise primitives.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/program/op.h"
#include "engine/tensor/dtype.h"

namespace gradwire::cpu {

// How many copies of its value a splatted operand holds: at least the lanes of any float vector.
inline constexpr int64_t kSplatElements = 16;

// Where a kernel finds a block of rows. Pointers are aligned to their element type only.
struct BlockOperand {
  std::byte* data;
  int64_t row_stride;  // In elements. 0 repeats one row.
  // If true, each row is one value repeated, and is stored as just kSplatElements copies of it.
  bool splat;
};

// Computes `rows` x `columns` results into operands[0] from operands[1...], and touches no memory
// outside those rows. The result is never a splat, and may be the very same block as an operand
// of its dtype. Returns false on an integer division by zero.
using ElementwiseKernel = bool (*)(const BlockOperand* operands, int64_t rows, int64_t columns);

// The kernels of the SIMD target in use. `dtype` is that of the operands (for Select, of its
// branches), in the op's domain and not float16, which is computed as float32.
ElementwiseKernel FindElementwiseKernel(Op op, DType dtype);
// Between any two dtypes. From one to itself, it copies.
ElementwiseKernel FindCastKernel(DType from, DType to);

}  // namespace gradwire::cpu
