// Vector kernels for Softmax, LogSoftmax, CrossEntropy and CrossEntropySlope.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/program/op.h"
#include "engine/tensor/dtype.h"

namespace gradwire::cpu {

// `labels` has one class in range for each row, and is null for the primitives that take none.
using SoftmaxKernel = void (*)(const std::byte* logits, const int64_t* labels, int64_t rows,
                               int64_t classes, std::byte* result);

// For float32 or float64, on the SIMD target in use.
SoftmaxKernel FindSoftmaxKernel(Op op, DType dtype);

}  // namespace gradwire::cpu
