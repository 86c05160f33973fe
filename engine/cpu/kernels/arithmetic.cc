// Kernels for the float ops of a few instructions.

#include "engine/cpu/kernels/elementwise_families.h"
#include "engine/cpu/kernels/joint.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/arithmetic.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "engine/cpu/kernels/optimizer-inl.h"
#include "engine/cpu/kernels/pack_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

// clang-format off
template <AnyPack P> HWY_INLINE P Neg(P a) { return -a; }
template <AnyPack P> HWY_INLINE P Abs(P a) { return Magnitude(a); }
template <AnyPack P> HWY_INLINE P Sign(P a) { return Where(Magnitude(a) > 0, CopySign(1, a), a); }
template <AnyPack P> HWY_INLINE P Add(P a, P b) { return a + b; }
template <AnyPack P> HWY_INLINE P Sub(P a, P b) { return a - b; }
template <AnyPack P> HWY_INLINE P Mul(P a, P b) { return a * b; }
template <AnyPack P> HWY_INLINE P Div(P a, P b) { return a / b; }
template <AnyPack P> HWY_INLINE P Min(P a, P b) { return Where(IsNumber(b), AtMost(a, b), b); }
template <AnyPack P> HWY_INLINE P Max(P a, P b) { return Where(IsNumber(b), AtLeast(a, b), b); }
template <AnyPack P> HWY_INLINE P Sqrt(P a) { return SquareRoot(a); }

template <AnyPack P> HWY_INLINE P Relu(P x) { return AtLeast(x, 0); }
template <AnyPack P> HWY_INLINE P LeakyRelu(P x, P leak) { return Where(x > 0, x, leak * x); }
template <AnyPack P> HWY_INLINE P LeakyReluSlope(P x, P leak) { return Where(x > 0, 1, leak); }
template <AnyPack P> HWY_INLINE P SigmoidSlope(P y) { return y * (1 - y); }
// 1 - y * y would cancel near |y| = 1 on targets without FMA.
template <AnyPack P> HWY_INLINE P TanhSlope(P y) { return (1 - y) * (1 + y); }
// clang-format on

// From 2^kMantissaBits up, every number is an integer, so adding that much rounds a smaller one.
template <AnyPack P>
HWY_INLINE P Round(P x) {
  constexpr double kWhole = P::kRounder / 1.5;
  return Where(Magnitude(x) < kWhole, CopySign(Magnitude(x) + kWhole - kWhole, x), x);
}

template <AnyPack P>
HWY_INLINE P RoundDown(P x) {
  const P nearest = Round(x);
  return Where(nearest > x, nearest - 1, nearest);
}

template <AnyPack P>
HWY_INLINE P ZeroMul(P a, P b) {
  const P product = a * b;
  if (AllNumbers(product)) [[likely]] {
    return product;
  }
  return Where(IsNumber(product), product, ZeroWhere((a == 0) | (b == 0), product));
}

template <AnyPack P>
HWY_INLINE P GeneralRelu(P x, P leak, P sub, P maxv) {
  return Min(LeakyRelu(x, leak) - sub, maxv);
}

template <AnyPack P>
HWY_INLINE P GeneralReluSlope(P x, P leak, P sub, P maxv) {
  const P uncapped = LeakyRelu(x, leak) - sub;
  const P slope = LeakyReluSlope(x, leak);
  return ZeroWhere(uncapped > maxv, Where(uncapped == maxv, slope * 0.5, slope));
}

// The pairs that are common after products. They round as their two kernels would.
// clang-format off
template <AnyPack P> HWY_INLINE P MulThenAdd(P a, P b, P c) { return a * b + c; }
template <AnyPack P> HWY_INLINE P ZeroMulThenAdd(P a, P b, P c) { return ZeroMul(a, b) + c; }
template <AnyPack P> HWY_INLINE P AddThenRelu(P a, P b) { return Relu(a + b); }
template <AnyPack P> HWY_INLINE P ReluPullback(P x, P leak, P t) { return ZeroMul(LeakyReluSlope(x, leak), t); }
template <AnyPack P> HWY_INLINE P TanhPullback(P y, P t) { return ZeroMul(TanhSlope(y), t); }
// clang-format on

template <typename T>
ElementwiseKernel KernelOf(Op first, Op second) {
  if (first == Op::kMul && second == Op::kAdd) return GW_PACK_KERNEL(MulThenAdd, 4);
  if (first == Op::kZeroMul && second == Op::kAdd) return GW_PACK_KERNEL(ZeroMulThenAdd, 4);
  if (first == Op::kAdd && second == Op::kRelu) return GW_PACK_KERNEL(AddThenRelu, 4);
  if (second != Op::kZeroMul) return nullptr;
  if (first == Op::kLeakyReluSlope) return GW_PACK_KERNEL(ReluPullback, 4);
  return first == Op::kTanhSlope ? GW_PACK_KERNEL(TanhPullback, 4) : nullptr;
}

template <typename T>
ElementwiseKernel KernelOf(Op op) {
  // clang-format off
  switch (op) {
    case Op::kNeg: return GW_PACK_KERNEL(Neg, 4);
    case Op::kAbs: return GW_PACK_KERNEL(Abs, 4);
    case Op::kSign: return GW_PACK_KERNEL(Sign, 4);
    case Op::kAdd: return GW_PACK_KERNEL(Add, 4);
    case Op::kSub: return GW_PACK_KERNEL(Sub, 4);
    case Op::kMul: return GW_PACK_KERNEL(Mul, 4);
    case Op::kDiv: return GW_PACK_KERNEL(Div, 4);
    case Op::kMin: return GW_PACK_KERNEL(Min, 4);
    case Op::kMax: return GW_PACK_KERNEL(Max, 4);
    case Op::kZeroMul: return GW_PACK_KERNEL(ZeroMul, 4);
    case Op::kFloor: return GW_PACK_KERNEL(RoundDown, 2);
    case Op::kRound: return GW_PACK_KERNEL(Round, 2);
    case Op::kSqrt: return GW_PACK_KERNEL(Sqrt, 4);
    case Op::kRelu: return GW_PACK_KERNEL(Relu, 4);
    case Op::kLeakyRelu: return GW_PACK_KERNEL(LeakyRelu, 4);
    case Op::kLeakyReluSlope: return GW_PACK_KERNEL(LeakyReluSlope, 4);
    case Op::kGeneralRelu: return GW_PACK_KERNEL(GeneralRelu, 4);
    case Op::kGeneralReluSlope: return GW_PACK_KERNEL(GeneralReluSlope, 2);
    case Op::kSigmoidSlope: return GW_PACK_KERNEL(SigmoidSlope, 4);
    case Op::kTanhSlope: return GW_PACK_KERNEL(TanhSlope, 4);
    case Op::kMoment: return GW_PACK_KERNEL(Moment, 4);
    case Op::kSquareMoment: return GW_PACK_KERNEL(SquareMoment, 4);
    case Op::kAdamUpdate: return GW_PACK_KERNEL(AdamUpdate, 4);
    default: return nullptr;
  }
  // clang-format on
}

ElementwiseKernel PairKernel(Op first, Op second, DType dtype) {
  if (dtype == DType::kFloat32) return KernelOf<float>(first, second);
  return dtype == DType::kFloat64 ? KernelOf<double>(first, second) : nullptr;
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
HWY_EXPORT(PairKernel);

ElementwiseKernel FindPairKernel(Op first, Op second, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(PairKernel)(first, second, dtype);
}

ElementwiseKernel FindArithmeticKernel(Op op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ArithmeticKernel)(op, dtype);
}

}  // namespace gradwire::cpu
#endif
