// Kernels for a few element-wise primitives that share work, or hide each other's latency. Their
// results are bit for bit those of the separate kernels.
#pragma once

#include "engine/cpu/kernels/elementwise.h"

namespace gradwire::cpu {

// With their results, which come first among a kernel's operands, and then their inputs.
enum class Joint : uint8_t {
  kSiluAndSlope,  // Swish and SwishSlope, with beta 1, from x.
  // Moment, SquareMoment and AdamUpdate, from g, m, v and w, and then their six scalars in turn.
  kAdam,
};

// For float32 or float64, on the SIMD target in use.
ElementwiseKernel FindJointKernel(Joint joint, DType dtype);

// second(first(a...), b...) as one kernel of a... and b..., or null. It exists only where the order
// of the operands of `second` does not matter.
ElementwiseKernel FindPairKernel(Op first, Op second, DType dtype);

}  // namespace gradwire::cpu
