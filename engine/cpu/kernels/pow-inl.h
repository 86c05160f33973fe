// x^y for packs, with the special cases of C's pow.

#if defined(GRADWIRE_POW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_POW_INL_H
#undef GRADWIRE_POW_INL_H
#else
#define GRADWIRE_POW_INL_H
#endif

#include <cmath>
#include <numbers>

#include "engine/cpu/kernels/double_word-inl.h"
#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// ln(x) to about 63 bits, for a positive normal double. An error in y ln(x) is a relative error in
// x^y, and y ln(x) can be over 700.
template <AnyPack P>
HWY_INLINE DoubleWord<P> PreciseLog(P x) {
  // ln(m) = 2 atanh(s) = 2 s + s^3 (2/3 + s^2 q), where s = (m - 1) / (m + 1).
  const LogParts<P> parts(x);
  const P f = parts.m - 1;
  const DoubleWord<P> divisor = ExactOrderedSum<P>(2, f);
  const P inverse = 1 / divisor.high;
  const P quotient = f * inverse;
  const P remainder = NegMulAdd(quotient, divisor.low, Remainder(f, quotient, divisor.high));
  const DoubleWord<P> s{quotient, remainder * inverse};
  const DoubleWord<P> z = s * s;
  // q for z <= 1.001 (3 - 2 sqrt(2))^2. Error: 2^-66.3.
  const P q = Polynomial(z.high, 0.3999999999999998, 0.28571428571445173, 0.22222222217520066,
                         0.18181818872413302, 0.15384556722661788, 0.13336323301400801,
                         0.11674695922467312, 0.11990057854801121);
  const DoubleWord<P> two_thirds{0x1.5555555555555p-1, 0x1.5555555555555p-55};
  const DoubleWord<P> log_m =
      DoubleWord<P>{s.high + s.high, s.low + s.low} + s * z * (two_thirds + z * q);
  const DoubleWord<P> log = DoubleWord<P>{parts.k * kLn2High<P>, parts.k * kLn2Low<P>} + log_m;
  return ExactOrderedSum(log.high, log.low);
}

// e^x with little more error than its last rounding, so that powers such as 3^2 are exact.
template <AnyPack P>
HWY_INLINE P PreciseExp(DoubleWord<P> unlimited) {
  const DoubleWord<P> x = LimitExpArgument(unlimited);
  const Exponent<P> n(x.high, std::numbers::log2e);
  const DoubleWord<P> r =
      ExactSum(NegMulAdd(n.value(), kLn2High<P>, x.high), NegMulAdd(n.value(), kLn2Low<P>, x.low));
  const DoubleWord<P> linear = ExactOrderedSum<P>(1, r.high);
  const P rest =
      MulAdd(r.high * r.high, ExpCurvature(r.high), MulAdd(r.low, linear.high, linear.low));
  return Scale<P>(1, linear.high + rest, n);
}

// The lanes of `from`, converted to the element type of To.
template <AnyPack To, AnyPack From>
HWY_INLINE To ConvertLanes(From from) {
  typename From::Element before[From::kSize];
  typename To::Element after[To::kSize];
  Store(from, before);
  for (int64_t i = 0; i < From::kSize; ++i) after[i] = static_cast<To::Element>(before[i]);
  return To::Load(after);
}

// x^y for a positive normal x and a finite y.
template <AnyPack P>
HWY_INLINE P PowOfPositive(P x, P y) {
  if constexpr (kIsFloat32<P>) {
    using Wide = Pack<double, P::kSize / kLanes<double>>;
    const LogParts<P> parts(x);
    const Wide log = LogOfParts(ConvertLanes<Wide>(parts.k), ConvertLanes<Wide>(parts.m - 1));
    const ExpParts<Wide> power(ClampMagnitude(log * ConvertLanes<Wide>(y), kExpRange<Wide>));
    return ConvertLanes<P>(power.value());
  } else {
    return PreciseExp(PreciseLog(x) * y);
  }
}

// Zeros and negative bases are common in models, so they are not left to the slow path.
template <AnyPack P>
HWY_INLINE P::Mask IsInPowRange(P x, P y) {
  const P base = Magnitude(x);
  return ((base == 0) | (base >= P::kSmallestNormal)) & (base <= P::kLargest) &
         (Magnitude(y) <= 0x1p64);
}

template <AnyPack P>
HWY_INLINE P PowInRange(P x, P y) {
  const P of_zero = Where(y == 0, P(1), ZeroWhere(y > 0, P(P::kInfinity)));
  const P magnitude = Where(x == 0, of_zero, PowOfPositive(Magnitude(x), y));
  const P whole = Floor(y);
  const P sign = ZeroWhere(Floor(whole * 0.5) * 2 == whole, x & -0.0);
  return Where(whole == y, magnitude | sign, Where(x < 0, P::kNan, magnitude));
}

template <AnyPack P>
HWY_INLINE P PowOfAny(P x, P y) {
  const P special = LaneByLane([](auto base, auto power) { return std::pow(base, power); }, x, y);
  return Where(IsInPowRange(x, y), PowInRange(x, y), special);
}

template <AnyPack P>
HWY_INLINE P Pow(P x, P y) {
  if (!All(IsInPowRange(x, y))) [[unlikely]] {
    return P::template Rarely<PowOfAny<typename P::Single>>(x, y);
  }
  return PowInRange(x, y);
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
