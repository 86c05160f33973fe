// Elements of any dtype as long doubles, which hold them all exactly, and kernels run on them.
#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include "engine/cpu/kernels/elementwise.h"
#include "engine/tensor/dtype.h"

namespace gradwire::cpu {

using Real = long double;

inline constexpr DType kAllDTypes[] = {
    DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16, DType::kInt8,
    DType::kInt16,   DType::kInt32,   DType::kInt64,   DType::kUint8,    DType::kUint16,
    DType::kUint32,  DType::kUint64,  DType::kBool};

Real ReadElement(DType dtype, const std::byte* from);
// Rounds to a float dtype. Any other must be able to hold `value`.
void WriteElement(DType dtype, Real value, std::byte* to);
Real Rounded(DType dtype, Real value);

// Of an integer or bool dtype.
Real Lowest(DType dtype);
Real Highest(DType dtype);

// The gap between neighbouring numbers of a float dtype, at `value`.
Real Ulp(DType dtype, Real value);

// Never 0 for an integer dtype, so that it can be a divisor.
Real OrdinaryValue(DType dtype, std::mt19937_64& random);
// Zeros, ones, the ends of the range, and for floats subnormals, infinities and NaN.
std::vector<Real> SpecialValues(DType dtype);

// NaN equals NaN, and the two zeros differ.
bool Identical(Real a, Real b);

struct TypedKernel {
  // One dense row: `operands` holds a list of values for each. Expects the kernel to succeed.
  std::vector<Real> operator()(const std::vector<std::vector<Real>>& operands) const;

  ElementwiseKernel run;
  DType result;
  std::vector<DType> inputs;
  bool last_is_constant = false;  // Passes the last operand, all one value, as a splat.
};

TypedKernel KernelOf(Op op, DType dtype);
TypedKernel CastKernelOf(DType from, DType to);

}  // namespace gradwire::cpu
