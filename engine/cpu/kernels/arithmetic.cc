// Kernels for float ops.

#include <cmath>
#include <limits>

#include "engine/cpu/kernels/elementwise_families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/arithmetic.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "engine/cpu/kernels/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
HWY_INLINE T Flush(T a) {
  return std::abs(a) < std::numeric_limits<T>::min() ? 0 : a;
}
template <typename T>
HWY_INLINE T Neg(T a) {
  return -a;
}
template <typename T>
HWY_INLINE T Abs(T a) {
  return std::abs(a);
}
template <typename T>
HWY_INLINE T Sign(T a) {
  return a > 0 ? 1 : a < 0 ? -1 : a;
}
template <typename T>
HWY_INLINE T Add(T a, T b) {
  return a + b;
}
template <typename T>
HWY_INLINE T Sub(T a, T b) {
  return a - b;
}
template <typename T>
HWY_INLINE T Mul(T a, T b) {
  return a * b;
}
template <typename T>
HWY_INLINE T Div(T a, T b) {
  return a / b;
}
template <typename T>
HWY_INLINE T Min(T a, T b) {
  return a < b || a != a ? a : b;
}
template <typename T>
HWY_INLINE T Max(T a, T b) {
  return a > b || a != a ? a : b;
}
template <typename T>
HWY_INLINE T ZeroMul(T a, T b) {
  return a == 0 || b == 0 ? 0 : a * b;
}
template <typename T>
HWY_INLINE T Pow(T a, T b) {
  return std::pow(a, b);
}
template <typename T>
HWY_INLINE T Sqrt(T a) {
  return std::sqrt(a);
}
template <typename T>
HWY_INLINE T Exp(T a) {
  return std::exp(a);
}
template <typename T>
HWY_INLINE T Log(T a) {
  return std::log(a);
}
template <typename T>
HWY_INLINE T Log1p(T a) {
  return std::log1p(a);
}
template <typename T>
HWY_INLINE T Erf(T a) {
  return std::erf(a);
}
template <typename T>
HWY_INLINE T Sin(T a) {
  return std::sin(a);
}
template <typename T>
HWY_INLINE T Cos(T a) {
  return std::cos(a);
}
template <typename T>
HWY_INLINE T Relu(T a) {
  return a <= 0 ? 0 : a;
}
template <typename T>
HWY_INLINE T LeakyRelu(T a, T b) {
  return a > 0 ? a : a * b;
}
template <typename T>
HWY_INLINE T LeakyReluSlope(T a, T b) {
  return a > 0 ? 1 : b;
}
template <typename T>
HWY_INLINE T GeneralRelu(T a, T b, T c, T d) {
  return Min(LeakyRelu(a, b) - c, d);
}
template <typename T>
HWY_INLINE T GeneralReluSlope(T a, T b, T c, T d) {
  return LeakyRelu(a, b) - c > d ? 0 : LeakyReluSlope(a, b) / (LeakyRelu(a, b) - c == d ? 2 : 1);
}
template <typename T>
HWY_INLINE T Sigmoid(T a) {
  return 1 / (1 + std::exp(-a));
}
template <typename T>
HWY_INLINE T SigmoidSlope(T a) {
  return a * (1 - a);
}
template <typename T>
HWY_INLINE T Tanh(T a) {
  return std::tanh(a);
}
template <typename T>
HWY_INLINE T TanhSlope(T a) {
  return 1 - a * a;
}
template <typename T>
HWY_INLINE T Softplus(T a) {
  return Relu(a) + std::log1p(std::exp(-std::abs(a)));
}
template <typename T>
HWY_INLINE T Swish(T a, T b) {
  return a * Sigmoid(a * b);
}
template <typename T>
HWY_INLINE T SwishSlope(T a, T b) {
  return Sigmoid(a * b) * (1 + a * b * Sigmoid(-a * b));
}
template <typename T>
HWY_INLINE T Gelu(T a) {
  return a * std::erfc(-a * std::sqrt(0.5)) / 2;
}
template <typename T>
HWY_INLINE T GeluSlope(T a) {
  return std::erfc(-a * std::sqrt(0.5)) / 2 + a * std::exp(-0.5 * a * a) * 0.3989422804014327;
}
template <typename T>
HWY_INLINE T GeluTanh(T a) {
  return a * Sigmoid(1.5957691216057308 * a * (1 + 0.044715 * a * a));
}
template <typename T>
HWY_INLINE T GeluTanhSlope(T a) {
  return Sigmoid(1.5957691216057308 * a * (1 + 0.044715 * a * a)) *
         (1 + 1.5957691216057308 * a * (1 + 3 * 0.044715 * a * a) *
                  Sigmoid(-1.5957691216057308 * a * (1 + 0.044715 * a * a)));
}
template <typename T>
HWY_INLINE T Moment(T a, T b, T c, T d) {
  return Flush(c * a + d * b);
}
template <typename T>
HWY_INLINE T SquareMoment(T a, T b, T c, T d) {
  return Flush(c * a + d * b * b);
}
template <typename T>
HWY_INLINE T AdamUpdate(T a, T b, T c, T d, T e) {
  return a - d * b / (std::sqrt(c) + e);
}
template <typename T>
ElementwiseKernel KernelOf(Op op) {
  switch (op) {
    case Op::kNeg:
      return kElementKernel<Neg<T>>;
    case Op::kAbs:
      return kElementKernel<Abs<T>>;
    case Op::kSign:
      return kElementKernel<Sign<T>>;
    case Op::kAdd:
      return kElementKernel<Add<T>>;
    case Op::kSub:
      return kElementKernel<Sub<T>>;
    case Op::kMul:
      return kElementKernel<Mul<T>>;
    case Op::kDiv:
      return kElementKernel<Div<T>>;
    case Op::kMin:
      return kElementKernel<Min<T>>;
    case Op::kMax:
      return kElementKernel<Max<T>>;
    case Op::kZeroMul:
      return kElementKernel<ZeroMul<T>>;
    case Op::kPow:
      return kElementKernel<Pow<T>>;
    case Op::kSqrt:
      return kElementKernel<Sqrt<T>>;
    case Op::kExp:
      return kElementKernel<Exp<T>>;
    case Op::kLog:
      return kElementKernel<Log<T>>;
    case Op::kLog1p:
      return kElementKernel<Log1p<T>>;
    case Op::kErf:
      return kElementKernel<Erf<T>>;
    case Op::kSin:
      return kElementKernel<Sin<T>>;
    case Op::kCos:
      return kElementKernel<Cos<T>>;
    case Op::kRelu:
      return kElementKernel<Relu<T>>;
    case Op::kLeakyRelu:
      return kElementKernel<LeakyRelu<T>>;
    case Op::kLeakyReluSlope:
      return kElementKernel<LeakyReluSlope<T>>;
    case Op::kGeneralRelu:
      return kElementKernel<GeneralRelu<T>>;
    case Op::kGeneralReluSlope:
      return kElementKernel<GeneralReluSlope<T>>;
    case Op::kSigmoid:
      return kElementKernel<Sigmoid<T>>;
    case Op::kSigmoidSlope:
      return kElementKernel<SigmoidSlope<T>>;
    case Op::kTanh:
      return kElementKernel<Tanh<T>>;
    case Op::kTanhSlope:
      return kElementKernel<TanhSlope<T>>;
    case Op::kSoftplus:
      return kElementKernel<Softplus<T>>;
    case Op::kSwish:
      return kElementKernel<Swish<T>>;
    case Op::kSwishSlope:
      return kElementKernel<SwishSlope<T>>;
    case Op::kGelu:
      return kElementKernel<Gelu<T>>;
    case Op::kGeluSlope:
      return kElementKernel<GeluSlope<T>>;
    case Op::kGeluTanh:
      return kElementKernel<GeluTanh<T>>;
    case Op::kGeluTanhSlope:
      return kElementKernel<GeluTanhSlope<T>>;
    case Op::kMoment:
      return kElementKernel<Moment<T>>;
    case Op::kSquareMoment:
      return kElementKernel<SquareMoment<T>>;
    case Op::kAdamUpdate:
      return kElementKernel<AdamUpdate<T>>;
    default:
      return nullptr;
  }
}
ElementwiseKernel ArithmeticKernel(Op op, DType dtype) {
  return dtype == DType::kFloat32 ? KernelOf<float>(op) : KernelOf<double>(op);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(ArithmeticKernel);

ElementwiseKernel FindArithmeticKernel(Op op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ArithmeticKernel)(op, dtype);
}

}  // namespace gradwire::cpu
#endif
