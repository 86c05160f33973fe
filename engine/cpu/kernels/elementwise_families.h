// The families that the element-wise kernels are compiled in. Each gives the kernel of the SIMD
// target in use, or null for an op that belongs to another.
#pragma once

#include "engine/cpu/kernels/elementwise.h"

namespace gradwire::cpu {

// Comparisons, Select and logic, and arithmetic on integers.
ElementwiseKernel FindDiscreteKernel(Op op, DType dtype);

// For float32 and float64 only: ops of a few instructions, elementary functions, smooth
// activations.
ElementwiseKernel FindArithmeticKernel(Op op, DType dtype);
ElementwiseKernel FindMathKernel(Op op, DType dtype);
ElementwiseKernel FindActivationKernel(Op op, DType dtype);

}  // namespace gradwire::cpu
