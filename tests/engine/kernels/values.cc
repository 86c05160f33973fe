#include "tests/engine/kernels/values.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace gradwire::cpu {
namespace {

struct FloatFormat {
  int digits;
  int min_exponent;  // Of the smallest normal number.
};

FloatFormat FormatOf(DType dtype) {
  if (dtype == DType::kFloat16) return {11, -14};
  if (dtype == DType::kBFloat16) return {8, -126};
  return dtype == DType::kFloat32 ? FloatFormat{24, -126} : FloatFormat{53, -1022};
}

}  // namespace

Real ReadElement(DType dtype, const std::byte* from) {
  return VisitDType(dtype, [from]<typename T>() {
    T element;
    std::memcpy(&element, from, sizeof element);
    return static_cast<Real>(element);
  });
}

void WriteElement(DType dtype, Real value, std::byte* to) {
  VisitDType(dtype, [=]<typename T>() {
    const auto element = static_cast<T>(value);
    std::memcpy(to, &element, sizeof element);
  });
}

Real Rounded(DType dtype, Real value) {
  std::byte element[8];
  WriteElement(dtype, value, element);
  return ReadElement(dtype, element);
}

Real Lowest(DType dtype) {
  return VisitDType(dtype, []<typename T>() -> Real { return std::numeric_limits<T>::min(); });
}

Real Highest(DType dtype) {
  return VisitDType(dtype, []<typename T>() -> Real { return std::numeric_limits<T>::max(); });
}

Real Ulp(DType dtype, Real value) {
  const FloatFormat format = FormatOf(dtype);
  const int exponent = std::clamp(std::ilogb(value), format.min_exponent, 1 - format.min_exponent);
  return std::ldexp(Real{1}, exponent + 1 - format.digits);
}

Real OrdinaryValue(DType dtype, std::mt19937_64& random) {
  if (IsFloat(dtype)) return Rounded(dtype, std::uniform_real_distribution(-3.0, 6.0)(random));
  if (dtype == DType::kBool) return static_cast<Real>(random() % 2);
  // Small ones are often equal, and large ones overflow.
  const uint64_t bits = random() % 2 == 0 ? random() % 4 + 1 : random() | 1;
  return ReadElement(dtype, reinterpret_cast<const std::byte*>(&bits));
}

std::vector<Real> SpecialValues(DType dtype) {
  if (!IsFloat(dtype)) {
    std::vector<Real> values = {
        0, 1, Lowest(dtype), Lowest(dtype) + 1, Highest(dtype) - 1, Highest(dtype)};
    if (Lowest(dtype) < 0) values.push_back(-1);
    return values;
  }
  const int min_exponent = FormatOf(dtype).min_exponent;
  const Real smallest_normal = std::ldexp(Real{1}, min_exponent);
  const Real largest = 4 / smallest_normal - Ulp(dtype, 2 / smallest_normal);
  std::vector<Real> values = {std::numeric_limits<Real>::quiet_NaN()};
  for (const Real magnitude : std::initializer_list<Real>{
           0, Ulp(dtype, 0), smallest_normal - Ulp(dtype, 0), smallest_normal, 0.5, 1, 2, 3, 13.5,
           38, 88.5, 100, 709.5, 741, 1e7 + 1, 1e15 + 1, 1e30, largest,
           std::numeric_limits<Real>::infinity()}) {
    values.push_back(Rounded(dtype, magnitude));
    values.push_back(-values.back());
  }
  return values;
}

bool Identical(Real a, Real b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

std::vector<Real> TypedKernel::operator()(const std::vector<std::vector<Real>>& operands) const {
  const int64_t count = std::ssize(operands[0]);
  std::vector<std::vector<std::byte>> memory(1 + inputs.size());
  memory[0].resize(count * SizeOf(result));
  std::vector<BlockOperand> blocks = {{memory[0].data(), 0, false}};
  for (size_t k = 0; k < inputs.size(); ++k) {
    const int64_t size = SizeOf(inputs[k]);
    memory[1 + k].resize(count * size);
    blocks.push_back({memory[1 + k].data(), 0, false});
    for (int64_t i = 0; i < count; ++i)
      WriteElement(inputs[k], operands[k][i], blocks.back().data + i * size);
  }
  blocks.back().splat = last_is_constant;
  EXPECT_TRUE(run(blocks.data(), 1, count));
  std::vector<Real> results(count);
  for (int64_t i = 0; i < count; ++i)
    results[i] = ReadElement(result, blocks[0].data + i * SizeOf(result));
  return results;
}

TypedKernel KernelOf(Op op, DType dtype) {
  std::vector<DType> inputs(SignatureOf(op).operands, dtype);
  if (op == Op::kSelect) inputs[0] = DType::kBool;
  return {FindElementwiseKernel(op, dtype), IsComparison(op) ? DType::kBool : dtype, inputs};
}

TypedKernel CastKernelOf(DType from, DType to) { return {FindCastKernel(from, to), to, {from}}; }

}  // namespace gradwire::cpu
