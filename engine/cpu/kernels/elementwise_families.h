// The families that the element-wise kernels are compiled in. Each gives the kernel of the SIMD
// target in use, or null for an op or dtype that belongs to another.
#pragma once

#include "engine/cpu/kernels/elementwise.h"

namespace gradwire::cpu {

// Comparisons, Select and logic, and arithmetic on integers.
ElementwiseKernel FindDiscreteKernel(Op op, DType dtype);
// Float ops of a few instructions.
ElementwiseKernel FindArithmeticKernel(Op op, DType dtype);

}  // namespace gradwire::cpu
