// Functions of the normal distribution for packs: erf, GELU and its slope.

#if defined(GRADWIRE_GAUSSIAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_GAUSSIAN_INL_H
#undef GRADWIRE_GAUSSIAN_INL_H
#else
#define GRADWIRE_GAUSSIAN_INL_H
#endif

#include <numbers>

#include "engine/cpu/kernels/double_word-inl.h"
#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// e^(-x^2 / 2) is within kExpRange up to the first, and ScaledExp makes it 0 from the second.
template <AnyPack P>
inline constexpr double kGaussianRange = kIsFloat32<P> ? 13 : 37.5;
template <AnyPack P>
inline constexpr double kGaussianEnd = kIsFloat32<P> ? 19 : 54;

// The probability of a standard normal variable above a >= 0, divided by e^(-a^2 / 2). It falls
// like 1 / a, so the fit is a ratio of polynomials, whose positive terms never cancel. It covers
// a <= 14.5 or 39, past which the probability underflows. Error: 2^-25.0 and 2^-53.2.
template <AnyPack P>
HWY_INLINE P TailRatio(P a) {
  if constexpr (kIsFloat32<P>) {
    return Polynomial(a, 0.5, 0.438294977, 0.183235168, 0.0406332426, 0.0041163126) /
           Polynomial(a, 1, 1.67447495, 1.2025032, 0.46947071, 0.101858877, 0.0103179459);
  } else {
    return Polynomial(a, 0.5, 0.7748827815565446, 0.5940594465341507, 0.289342277883716,
                      0.09770378141320318, 0.023623811035946796, 0.00408961479565411,
                      0.0004904619825307573, 3.725831637647912e-05, 1.3858921481560921e-06) /
           Polynomial(a, 1, 2.3476501239159444, 2.56127268110809, 1.714420942335358,
                      0.7820658189184192, 0.25497140789581463, 0.0604385711626927,
                      0.010344536817247053, 0.0012328797896865391, 9.3392749292296e-05,
                      3.473916444167461e-06);
  }
}

template <AnyPack P>
HWY_INLINE P Erf(P x) {
  // erf(x) / x - 1 for |x| <= 1. Error: 2^-28.5 and 2^-55.2.
  const P z = x * x;
  const P excess =
      kIsFloat32<P>
          ? Polynomial(z, 0.128379166, -0.37612626, 0.112835854, -0.0268538129, 0.00518832821,
                       -0.00080101972, 7.8538731e-05)
          : Polynomial(z, 0.12837916709551256, -0.3761263890318352, 0.11283791670944185,
                       -0.02686617064311144, 0.005223977606118337, -0.0008548325929311054,
                       0.00012055293576866497, -1.4924712302342792e-05, 1.644713158477805e-06,
                       -1.6206313918961946e-07, 1.3710981293887905e-08, -7.779470476649455e-10);
  // Elsewhere erf(a) = 1 - 2 e^(-a^2) TailRatio(a sqrt(2)), which rounds to 1 before a = 6.
  const P a = AtMost(Magnitude(x), 6);
  const P tail = ExpParts<P>(-a * a).value() * TailRatio(a * std::numbers::sqrt2);
  return Where(a < 1, MulAdd(x, excess, x), CopySign(1 - (tail + tail), x));
}

// factor * e^(-a^2 / 2) for 0 <= a <= kGaussianEnd. Rounding a^2 would cost a^2 / 2 ULP.
template <AnyPack P>
HWY_INLINE P ScaledGaussianOfAny(P factor, P a) {
  const DoubleWord<P> exponent = ExactProduct(a, a * -0.5);
  return Where(a <= kGaussianRange<P>, factor * ExpParts<P>(exponent).value(),
               ScaledExp(factor, exponent));
}

template <AnyPack P>
HWY_INLINE P ScaledGaussian(P factor, P a) {
  if (!AllWithin(a, kGaussianRange<P>)) [[unlikely]] {
    return P::template Rarely<ScaledGaussianOfAny<typename P::Single>>(factor, a);
  }
  return factor * ExpParts<P>(ExactProduct(a, a * -0.5)).value();
}

// Both of these work out the negative half, where 1 + erf would cancel, and reflect it.
template <AnyPack P>
HWY_INLINE P Gelu(P x) {
  const P a = AtMost(Magnitude(x), kGaussianEnd<P>);
  const P tail = ScaledGaussian(AtMost(x, kGaussianEnd<P>) * TailRatio(a), a);
  return Where(x > 0, x - tail, tail);
}

template <AnyPack P>
HWY_INLINE P GeluSlope(P x) {
  constexpr double kDensityAtZero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const P a = AtMost(Magnitude(x), kGaussianEnd<P>);
  const P tail = ScaledGaussian(NegMulAdd(a, kDensityAtZero, TailRatio(a)), a);
  return Where(x > 0, 1 - tail, tail);
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
