// Kernels for the elementary functions.

#include "engine/cpu/kernels/elementwise_families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/math.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "engine/cpu/kernels/gaussian-inl.h"
#include "engine/cpu/kernels/math-inl.h"
#include "engine/cpu/kernels/pack_kernel-inl.h"
#include "engine/cpu/kernels/pow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

// 2^n e^r - 1 = 2^n (e^r - 1) + (2^n - 1), and neither term cancels.
template <AnyPack P>
HWY_INLINE P Expm1InRange(P x) {
  const ExpParts<P> parts(x);
  const P rise = MulAdd(ExpCurvature(parts.r) * parts.r, parts.r, parts.r);
  return CopySign(MulAdd(rise, parts.n.power(), parts.n.power() - 1), x);
}

template <AnyPack P>
HWY_INLINE P Expm1OfAny(P x) {
  return Where(Magnitude(x) <= kExpRange<P>, Expm1InRange(x), ExpOfAny(x) - 1);
}

template <AnyPack P>
HWY_INLINE P Expm1(P x) {
  if (!AllWithin(x, kExpRange<P>)) [[unlikely]] {
    return P::template Rarely<Expm1OfAny<typename P::Single>>(x);
  }
  return Expm1InRange(x);
}

// atan(|x|) = k pi / 4 + atan(t), for the k of 0, 1 and 2 that leaves |t| <= tan(pi / 8).
template <AnyPack P>
HWY_INLINE P Atan(P x) {
  const P a = Magnitude(x);
  const auto steep = a > std::numbers::sqrt2 + 1;
  const auto middle = a > std::numbers::sqrt2 - 1;
  const P k = Where(steep, 2, Where(middle, 1, P(0)));
  const P t = Where(steep, -1, Where(middle, a - 1, a)) / Where(steep, a, Where(middle, a + 1, 1));
  const P z = t * t;
  // (atan(t) - t) / t^3. Error: 2^-28.2 and 2^-57.5.
  const P rest = kIsFloat32<P>
                     ? Polynomial(z, -0.33333316, 0.19998465, -0.14243422, 0.10592948, -0.060759205)
                     : Polynomial(z, -0.3333333333333319, 0.1999999999995282, -0.14285714280121234,
                                  0.11111110779792414, -0.09090897654871509, 0.0769205842645054,
                                  -0.06663084124477221, 0.0584774684042117, -0.05038672469988349,
                                  0.038048710475130726, -0.017890055048172267);
  // What rounding left of pi / 4.
  constexpr double kLow = kIsFloat32<P> ? -0x1.777a5cp-26 : 0x1.1a62633145c07p-55;
  return CopySign(MulAdd(k, std::numbers::pi / 4, t + MulAdd(t * z, rest, k * kLow)), x);
}

template <typename T>
ElementwiseKernel KernelOf(Op op) {
  // clang-format off
  switch (op) {
    case Op::kPow: return GW_PACK_KERNEL(Pow, 4);
    case Op::kExp: return GW_PACK_KERNEL(Exp, 4);
    case Op::kExpm1: return GW_PACK_KERNEL(Expm1, 2);
    case Op::kLog: return GW_PACK_KERNEL(Log, 4);
    case Op::kLog1p: return GW_PACK_KERNEL(Log1p, 4);
    case Op::kErf: return GW_PACK_KERNEL(Erf, 4);
    case Op::kSin: return GW_PACK_KERNEL(Sin, 4);
    case Op::kCos: return GW_PACK_KERNEL(Cos, 4);
    case Op::kAtan: return GW_PACK_KERNEL(Atan, 2);
    default: return nullptr;
  }
  // clang-format on
}

ElementwiseKernel MathKernel(Op op, DType dtype) {
  return dtype == DType::kFloat32 ? KernelOf<float>(op) : KernelOf<double>(op);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(MathKernel);

ElementwiseKernel FindMathKernel(Op op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(MathKernel)(op, dtype);
}

}  // namespace gradwire::cpu
#endif
