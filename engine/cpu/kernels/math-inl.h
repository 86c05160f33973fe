// Exponentials, logarithms, sines and cosines of packs.
//
// A lane's result never depends on its neighbours: where a rare input sends a pack down a slower
// path, that path gives the other lanes the same bits as the fast one.
//
// Every polynomial here and in the files built on this one is a minimax fit, made by the Remez
// exchange in 60-digit arithmetic and weighted for the relative error of the function it serves.
// Its comment gives the interval, and that error for float and double once the coefficients are
// rounded.

#if defined(GRADWIRE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_MATH_INL_H
#undef GRADWIRE_MATH_INL_H
#else
#define GRADWIRE_MATH_INL_H
#endif

#include <cmath>
#include <concepts>
#include <numbers>

#include "engine/cpu/kernels/double_word-inl.h"
#include "engine/cpu/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// ln 2 = kLn2High + kLn2Low. The first is rounded to 16 or 42 bits, so that its product with any
// exponent is exact, even without FMA.
template <AnyPack P>
// NOLINTNEXTLINE(modernize-use-std-numbers)
inline constexpr double kLn2High = kIsFloat32<P> ? 0x1.62e4p-1 : 0x1.62e42fefa38p-1;
template <AnyPack P>
inline constexpr double kLn2Low = kIsFloat32<P> ? 0x1.7f7d1cp-20 : 0x1.ef35793c7673p-45;

// e^x is a normal number for |x| up to this, with room for a factor of 2 either way.
template <AnyPack P>
inline constexpr double kExpRange = kIsFloat32<P> ? 86 : 707;

// An integer n, held so that both it and 2^n are one instruction away.
template <AnyPack P>
class Exponent {
 public:
  // n = round(x * factor)
  HWY_INLINE Exponent(P x, double factor) : biased_(MulAdd(x, factor, kBias)) {}

  HWY_INLINE P value() const { return biased_ - kBias; }
  // Requires that 2^n is a normal number.
  HWY_INLINE P power() const { return P::template ShiftLeft<P::kMantissaBits>(biased_); }

 private:
  static constexpr double kBias = P::kRounder + P::kExponentBias;

  P biased_;
};

// (e^r - 1 - r) / r^2 for |r| <= 1.002 ln(2) / 2. Error in e^r - 1: 2^-25.8 and 2^-60.1.
template <AnyPack P>
HWY_INLINE P ExpCurvature(P r) {
  if constexpr (kIsFloat32<P>) {
    return Polynomial(r, 0.49999997, 0.16666542, 0.0416672044, 0.00836664625, 0.00138824957);
  } else {
    return Polynomial(r, 0.5, 0.16666666666666677, 0.041666666666666505, 0.008333333333321513,
                      0.001388888888896353, 0.00019841269886478014, 2.4801587171006144e-05,
                      2.755724380340287e-06, 2.755740331740223e-07, 2.5109195400809396e-08,
                      2.0875314172780152e-09);
  }
}

// e^(kSign x) = 2^n e^r, where n = round(kSign x / ln 2) and r = kSign x - n ln 2.
template <AnyPack P, int kSign = 1>
struct ExpParts {
  HWY_INLINE explicit ExpParts(P x) : n(x, kSign * std::numbers::log2e), r(0) {
    r = kSign > 0 ? MulAdd(n.value(), -kLn2High<P>, x) : MulSub(n.value(), -kLn2High<P>, x);
    r = MulAdd(n.value(), -kLn2Low<P>, r);
  }
  HWY_INLINE explicit ExpParts(DoubleWord<P> x) : ExpParts(x.high) {
    r = kSign > 0 ? r + x.low : r - x.low;
  }

  // e^r
  HWY_INLINE P mantissa() const { return MulAdd(MulAdd(ExpCurvature(r), r, 1), r, 1); }
  // Requires |x| <= kExpRange.
  HWY_INLINE P value() const { return mantissa() * n.power(); }

  Exponent<P> n;
  P r;
};

// factor * mantissa * 2^n for a mantissa near 1, where only 2^(n/2) need be a normal number.
template <AnyPack P>
HWY_INLINE P Scale(P factor, P mantissa, Exponent<P> n) {
  const Exponent<P> half(n.value(), 0.5);
  const Exponent<P> rest(n.value() - half.value(), 1);
  return mantissa * half.power() * factor * rest.power();
}

// Limits x to what Scale can take of e^x, which is far past overflow and underflow.
template <AnyPack P>
HWY_INLINE DoubleWord<P> LimitExpArgument(DoubleWord<P> x) {
  constexpr double kLimit = 2 * kExpRange<P>;
  return {ClampMagnitude(x.high, kLimit), ZeroWhere(Magnitude(x.high) > kLimit, x.low)};
}

// factor * e^x for any x, accurate even where e^x alone would be subnormal.
template <AnyPack P>
HWY_INLINE P ScaledExp(P factor, DoubleWord<P> x) {
  const ExpParts<P> parts(LimitExpArgument(x));
  // A true zero, so that no finite factor can lift e^-infinity.
  return Scale(factor, ZeroWhere(x.high < -2 * kExpRange<P>, parts.mantissa()), parts.n);
}

template <AnyPack P>
HWY_INLINE P ExpOfAny(P x) {
  return ScaledExp<P>(1, {x, 0});
}

template <AnyPack P>
HWY_INLINE P Exp(P x) {
  if (!AllWithin(x, kExpRange<P>)) [[unlikely]] {
    return P::template Rarely<ExpOfAny<typename P::Single>>(x);
  }
  return ExpParts<P>(x).value();
}

// x = 2^k m with m in [sqrt(1/2), sqrt(2)), for a positive normal x.
template <AnyPack P>
struct LogParts {
  HWY_INLINE explicit LogParts(P x) : k(0), m(0) {
    // Moves the step between exponents from 1 down to sqrt(1/2).
    const P shifted = AddBits(x, SubtractBits(P(1), std::numbers::sqrt2 / 2));
    const P biased = P::template ShiftRight<P::kMantissaBits>(shifted);
    k = (biased | P::kRounder) - (P::kRounder + P::kExponentBias);
    m = AddBits(SubtractBits(x, shifted & P::kInfinity), 1);
  }

  P k;
  P m;
};

// ln(1 + f) = 2 atanh(s) = 2 s + s^3 q(s^2), where s = f / (2 + f), given q's coefficients.
template <AnyPack P, typename... Coefficients>
HWY_INLINE P Log1pSeries(P f, Coefficients... q) {
  const P s = f / (2 + f);
  const P z = s * s;
  // 2 s = f - s f, and a leading term of f has no rounding error.
  return NegMulAdd(s, NegMulAdd(z, Polynomial(z, q...), f), f);
}

// ln(1 + f) for 0 <= f <= 1, so s^2 <= 1/9. Error: 2^-27.5 and 2^-58.5.
template <AnyPack P>
HWY_INLINE P Log1pOfFraction(P f) {
  return kIsFloat32<P> ? Log1pSeries(f, 0.666664183, 0.400215268, 0.280018091, 0.280119747)
                       : Log1pSeries(f, 0.6666666666666631, 0.4000000000015511, 0.2857142854811818,
                                     0.2222222395364143, 0.1818174447917163, 0.15386548391159435,
                                     0.1330112139746343, 0.12104944760347632, 0.08344972110850574,
                                     0.17009755581241773);
}

// ln(2^k (1 + f)) for 1 + f in [sqrt(1/2), sqrt(2)].
template <AnyPack P>
HWY_INLINE P LogOfParts(P k, P f) {
  // For s^2 <= 1.001 (3 - 2 sqrt(2))^2. Error: 2^-30.1 and 2^-58.8.
  const P log_m = kIsFloat32<P>
                      ? Log1pSeries(f, 0.666667759, 0.399775267, 0.298722833)
                      : Log1pSeries(f, 0.6666666666666735, 0.399999999994128, 0.2857142874288776,
                                    0.22222198513852218, 0.18183567806153017, 0.15313951820631508,
                                    0.14797030613945267);
  return MulAdd(k, kLn2High<P>, MulAdd(k, kLn2Low<P>, log_m));
}

template <AnyPack P>
HWY_INLINE P LogOfAny(P x) {
  const auto subnormal = x < P::kSmallestNormal;
  const LogParts<P> parts(Where(subnormal, x * 0x1p64, x));
  const P log = LogOfParts(Where(subnormal, parts.k - 64, parts.k), parts.m - 1);
  const P special = Where(x == 0, P(-P::kInfinity), Where(x < 0, P::kNan, x));
  return Where((x > 0) & (x <= P::kLargest), log, special);
}

template <AnyPack P>
HWY_INLINE P Log(P x) {
  if (!All((x >= P::kSmallestNormal) & (x <= P::kLargest))) [[unlikely]] {
    return P::template Rarely<LogOfAny<typename P::Single>>(x);
  }
  const LogParts<P> parts(x);
  return LogOfParts(parts.k, parts.m - 1);
}

// Above this, adding 1 changes nothing.
inline constexpr double kLog1pRange = 0x1p64;

// ln(1 + x) for -1 < x <= kLog1pRange.
template <AnyPack P>
HWY_INLINE P Log1pInRange(P x) {
  // 1 + x is rounded, so it only chooses k. The fraction (1 + x) 2^-k - 1 is taken from x itself.
  const P sum = 1 + x;
  const LogParts<P> parts(sum);
  const P inverse_power = AddBits(SubtractBits(parts.m, sum), 1);
  return CopySign(LogOfParts(parts.k, MulAdd(x, inverse_power, inverse_power - 1)), x);
}

template <AnyPack P>
HWY_INLINE P::Mask IsInLog1pRange(P x) {
  return (x > -1) & (x <= kLog1pRange);
}

template <AnyPack P>
HWY_INLINE P Log1pOfAny(P x) {
  return Where(IsInLog1pRange(x), Log1pInRange(x), LogOfAny(1 + x));
}

template <AnyPack P>
HWY_INLINE P Log1p(P x) {
  if (!All(IsInLog1pRange(x))) [[unlikely]] {
    return P::template Rarely<Log1pOfAny<typename P::Single>>(x);
  }
  return Log1pInRange(x);
}

// Up to here, rounding x / (pi / 2) leaves an angle below 0.8, and three words of pi / 2 are
// enough.
template <AnyPack P>
inline constexpr double kSinRange = kIsFloat32<P> ? 0x1p16 : 0x1p40;

// sin(x + kQuarterTurns pi / 2) for |x| <= kSinRange, where kQuarterTurns is 0 or 1.
template <int kQuarterTurns, AnyPack P>
HWY_INLINE P SinInRange(P x) {
  const P rounded = MulAdd(Magnitude(x), 2 / std::numbers::pi, P::kRounder);
  const P n = rounded - P::kRounder;
  // r = |x| - n pi / 2. Each word is what the ones before it leave of pi / 2, rounded.
  P r = Remainder<P>(Magnitude(x), n, std::numbers::pi / 2);
  r = Remainder<P>(r, n, kIsFloat32<P> ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54);
  r = NegMulAdd(n, kIsFloat32<P> ? -0x1.ee59dap-50 : -0x1.f1976b7ed8fbcp-110, r);

  const P z = r * r;
  // (sin(r) - r) / r^3 for |r| <= 0.8. Error: 2^-26.8 and 2^-56.8.
  const P sin_rest = kIsFloat32<P> ? Polynomial(z, -0.166666538, 0.00833207089, -0.000195030691)
                                   : Polynomial(z, -0.1666666666666662, 0.00833333333331984,
                                                -0.0001984126982772901, 2.755731296526145e-06,
                                                -2.5050643638242637e-08, 1.5890127445861477e-10);
  // cos(r) for |r| <= 0.8, with its first coefficient held at 1. Error: 2^-28.5 and 2^-57.4.
  const P cos = kIsFloat32<P> ? Polynomial(z, 1, -0.5, 0.0416666158, -0.00138865097, 2.43677023e-05)
                              : Polynomial(z, 1, -0.5, 0.04166666666666642, -0.0013888888888856472,
                                           2.4801587281277298e-05, -2.755731239485726e-07,
                                           2.087549137743334e-09, -1.1348840366862585e-11);

  // The quadrants take sin(r), cos(r), -sin(r) and -cos(r) in turn.
  const P quadrant = kQuarterTurns == 0 ? rounded : rounded + 1;
  const P second_half = P::template ShiftLeft<P::kSignBit - 1>(quadrant);
  const P sign = (kQuarterTurns == 0 ? second_half ^ x : second_half) & -0.0;
  return Where(HasLowestBit(quadrant), cos, MulAdd(r * z, sin_rest, r)) ^ sign;
}

template <int kQuarterTurns, AnyPack P>
HWY_INLINE P SinOfAny(P x) {
  // Reducing a huge angle takes a thousand bits of pi, which the C library has.
  const P huge = LaneByLane(
      [](auto angle) { return kQuarterTurns == 0 ? std::sin(angle) : std::cos(angle); }, x);
  return Where(Magnitude(x) <= kSinRange<P>, SinInRange<kQuarterTurns>(x), huge);
}

template <int kQuarterTurns, AnyPack P>
HWY_INLINE P ShiftedSin(P x) {
  if (!AllWithin(x, kSinRange<P>)) [[unlikely]] {
    return P::template Rarely<SinOfAny<kQuarterTurns, typename P::Single>>(x);
  }
  return SinInRange<kQuarterTurns>(x);
}

template <AnyPack P>
HWY_INLINE P Sin(P x) {
  return ShiftedSin<0>(x);
}

template <AnyPack P>
HWY_INLINE P Cos(P x) {
  return ShiftedSin<1>(x);
}

// Log<T>(vector), for kernels that work on plain vectors.
template <std::floating_point T, std::same_as<Vector<T>> V>
HWY_INLINE V Log(V x) {
  return Log(Pack<T, 1>(x)).parts[0];
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
