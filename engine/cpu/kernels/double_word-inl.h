// Arithmetic at about twice the precision of a pack, for formulas that magnify rounding errors.

#if defined(GRADWIRE_DOUBLE_WORD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_DOUBLE_WORD_INL_H
#undef GRADWIRE_DOUBLE_WORD_INL_H
#else
#define GRADWIRE_DOUBLE_WORD_INL_H
#endif

#include "engine/cpu/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// The number high + low, where low is of the order of high's rounding error.
template <AnyPack P>
struct DoubleWord {
  P high;
  P low;
};

// For code that takes either a DoubleWord or a pack, which is one with no low word.
template <AnyPack P>
HWY_INLINE P High(DoubleWord<P> a) {
  return a.high;
}
template <AnyPack P>
HWY_INLINE P High(P a) {
  return a;
}
template <AnyPack P>
HWY_INLINE P Low(DoubleWord<P> a) {
  return a.low;
}
template <AnyPack P>
HWY_INLINE P Low(P /*a*/) {
  return 0;
}

// Requires that a is 0 or |a| >= |b| (Dekker's sum).
template <AnyPack P>
HWY_INLINE DoubleWord<P> ExactOrderedSum(P a, P b) {
  const P sum = a + b;
  return {sum, (a - sum) + b};
}

// Knuth's sum.
template <AnyPack P>
HWY_INLINE DoubleWord<P> ExactSum(P a, P b) {
  const P sum = a + b;
  const P b_share = sum - a;
  return {sum, (a - (sum - b_share)) + (b - b_share)};
}

// The upper half of the digits of `a`, rounded (Veltkamp's split).
template <AnyPack P>
HWY_INLINE P UpperDigits(P a) {
  const P spread = a * (kIsFloat32<P> ? 0x1p12 + 1 : 0x1p27 + 1);
  return spread - (spread - a);
}

// Exact unless it comes near overflow or underflow.
template <AnyPack P>
HWY_INLINE DoubleWord<P> ExactProduct(P a, P b) {
  const P product = a * b;
  if constexpr (HWY_NATIVE_FMA) {
    return {product, MulSub(a, b, product)};
  } else {
    // Products of half the digits do not round.
    const P a_upper = UpperDigits(a);
    const P b_upper = UpperDigits(b);
    const P a_lower = a - a_upper;
    const P b_lower = b - b_upper;
    return {product, (a_upper * b_upper - product) + a_upper * b_lower + a_lower * b_upper +
                         a_lower * b_lower};
  }
}

// c - a * b, accurate on every target however much of it cancels.
template <AnyPack P>
HWY_INLINE P Remainder(P c, P a, P b) {
  if constexpr (HWY_NATIVE_FMA) {
    return NegMulAdd(a, b, c);
  } else {
    const DoubleWord<P> product = ExactProduct(a, b);
    return (c - product.high) - product.low;
  }
}

template <AnyPack P>
HWY_INLINE DoubleWord<P> operator+(DoubleWord<P> a, DoubleWord<P> b) {
  const DoubleWord<P> sum = ExactSum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

template <AnyPack P>
HWY_INLINE DoubleWord<P> operator*(DoubleWord<P> a, P b) {
  const DoubleWord<P> product = ExactProduct(a.high, b);
  return {product.high, MulAdd(a.low, b, product.low)};
}

template <AnyPack P>
HWY_INLINE DoubleWord<P> operator*(DoubleWord<P> a, DoubleWord<P> b) {
  const DoubleWord<P> product = a * b.high;
  return {product.high, MulAdd(a.high, b.low, product.low)};
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
