// The activations built on the logistic function, for packs.

#if defined(GRADWIRE_LOGISTIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_LOGISTIC_INL_H
#undef GRADWIRE_LOGISTIC_INL_H
#else
#define GRADWIRE_LOGISTIC_INL_H
#endif

#include <cstdint>
#include <numbers>

#include "engine/cpu/kernels/double_word-inl.h"
#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// These functions have to divide anyway, so they take the exponential as a ratio, which needs
// fewer terms than a polynomial: e^(2 h) = (c + h) / (c - h), where c = h coth(h).
// Gives kScale c from kScale h. The scale is 1 or 2, which changes no digits of the coefficients.
// For |h| <= 1.002 ln(2) / 4, with the first coefficient held at 1. Error: 2^-28.7 and 2^-59.3.
template <int kScale, AnyPack P>
HWY_INLINE P CothTimes(P scaled_h) {
  // What the coefficient of h^power becomes.
  constexpr auto kScaled = [](double coefficient, int power) {
    return kScale == 1 ? coefficient : coefficient / (1 << (power - 1));
  };
  const P z = scaled_h * scaled_h;
  if constexpr (kIsFloat32<P>) {
    return Polynomial(z, kScale, kScaled(0.333332509, 2), kScaled(-0.0221337602, 4));
  } else {
    return Polynomial(z, kScale, kScaled(0.33333333333333204, 2), kScaled(-0.02222222222160432, 4),
                      kScaled(0.0021164020219235653, 6), kScaled(-0.00021163390615090136, 8),
                      kScaled(2.118661584401778e-05, 10));
  }
}

// Sigmoid(t) = open / (open + closed) for |t| <= kExpRange, where t is a pack or a DoubleWord.
template <AnyPack P>
class Odds {
 public:
  template <typename Argument>
  HWY_INLINE explicit Odds(Argument t) : e_(t), c_(CothTimes<2>(e_.r)) {}

  HWY_INLINE P open() const { return c_ - e_.r; }
  HWY_INLINE P closed() const { return (c_ + e_.r) * e_.n.power(); }
  HWY_INLINE P total() const { return MulAdd(c_ + e_.r, e_.n.power(), open()); }

 private:
  ExpParts<P, -1> e_;
  P c_;
};

// A factor that is small wherever t is in range can be multiplied by open(), which is about 2,
// before the slow division. One of any size could overflow.
enum class Factor : uint8_t { kSmall, kAny };

// factor * Sigmoid(t)
template <Factor kFactor, AnyPack P, typename Argument>
HWY_INLINE P GateInRange(P factor, Argument t) {
  const Odds<P> odds(t);
  return kFactor == Factor::kSmall ? factor * odds.open() / odds.total()
                                   : factor * (odds.open() / odds.total());
}

// Out of range, Sigmoid(t) is 1 or e^t to the last digit.
template <Factor kFactor, AnyPack P>
HWY_INLINE P GateOfAny(P factor, P t_high, P t_low) {
  const DoubleWord<P> t{t_high, t_low};
  const P below_one =
      Where(t.high >= -kExpRange<P>, GateInRange<kFactor>(factor, t), ScaledExp(factor, t));
  return Where(t.high > kExpRange<P>, factor, below_one);
}

template <Factor kFactor, AnyPack P, typename Argument>
HWY_INLINE P Gate(P factor, Argument t) {
  if (!AllWithin(High(t), kExpRange<P>)) [[unlikely]] {
    return P::template Rarely<GateOfAny<kFactor, typename P::Single>>(factor, High(t), Low(t));
  }
  return GateInRange<kFactor>(factor, t);
}

// The slope of x s, where s = Sigmoid(t) and rate = x dt/dx, is s (1 + rate (1 - s)).
template <AnyPack P, typename Argument>
HWY_INLINE P GateSlopeInRange(P rate, Argument t) {
  const Odds<P> odds(t);
  const P total = odds.open() + odds.closed();
  const P s = odds.open() / total;
  // Subtracting s from 1 would cancel.
  return MulAdd(rate * s, odds.closed() / total, s);
}

template <AnyPack P>
HWY_INLINE P GateSlopeOfAny(P rate, P t_high, P t_low) {
  const DoubleWord<P> t{t_high, t_low};
  const P tail = ScaledExp(1 + AtLeast(rate, -P::kLargest), t);
  return Where(t.high > kExpRange<P>, 1,
               Where(t.high >= -kExpRange<P>, GateSlopeInRange(rate, t), tail));
}

template <AnyPack P, typename Argument>
HWY_INLINE P GateSlope(P rate, Argument t) {
  if (!AllWithin(High(t), kExpRange<P>)) [[unlikely]] {
    return P::template Rarely<GateSlopeOfAny<typename P::Single>>(rate, High(t), Low(t));
  }
  return GateSlopeInRange(rate, t);
}

template <AnyPack P>
HWY_INLINE P Sigmoid(P x) {
  return Gate<Factor::kSmall>(P(1), x);
}

// Swish and its slope where beta is 1.
template <AnyPack P>
HWY_INLINE P Silu(P x) {
  return Gate<Factor::kSmall>(x, x);
}

template <AnyPack P>
HWY_INLINE P SiluSlope(P x) {
  return GateSlope(x, x);
}

template <AnyPack P>
HWY_INLINE P Swish(P x, P beta) {
  return Gate<Factor::kAny>(x, beta * x);
}

template <AnyPack P>
HWY_INLINE P SwishSlope(P x, P beta) {
  return SiluSlope(beta * x);
}

// GeluTanh(x) = x Sigmoid(x (kGeluLinear + kGeluCubic x^2)), since 1 + tanh(t) = 2 Sigmoid(2 t).
// The constants are 2 sqrt(2 / pi) and 0.044715 times that, each with what rounding it left.
inline constexpr double kGeluLinear = 0x1.9884533d43651p+0;
inline constexpr double kGeluLinearLow = -0x1.cbc0d30ebfd15p-54;
inline constexpr double kGeluCubic = 0x1.2444f2a4d8b4bp-4;
inline constexpr double kGeluCubicLow = -0x1.6c843a29d1c70p-61;

// It takes two words because in the negative tail, each ULP of error in t costs |t| ULP.
template <AnyPack P>
HWY_INLINE DoubleWord<P> GeluTanhArgument(P x) {
  using T = P::Element;
  // `sum` is below 64 until the result underflows. With no digits finer than that number's,
  // kLinear can be taken back out of it exactly, which reveals the sum's rounding error.
  constexpr double kLinear = static_cast<T>(kGeluLinear + 64) - 64;
  constexpr auto kCubic = static_cast<T>(kGeluCubic);
  const DoubleWord<P> square = ExactProduct(x, x);
  const P sum = MulAdd(square.high, kCubic, kLinear);
  const P excess = Remainder<P>(sum - kLinear, square.high, kCubic);
  const P left_out = MulAdd(square.high, (kGeluCubic - kCubic) + kGeluCubicLow,
                            (kGeluLinear - kLinear) + kGeluLinearLow);
  return DoubleWord<P>{sum, MulAdd(square.low, kCubic, left_out) - excess} * x;
}

template <AnyPack P>
HWY_INLINE P GeluTanh(P x) {
  return Gate<Factor::kSmall>(x, GeluTanhArgument(x));
}

template <AnyPack P>
HWY_INLINE P GeluTanhSlope(P x) {
  return GateSlope(x * MulAdd(x * x, 3 * kGeluCubic, kGeluLinear), GeluTanhArgument(x));
}

template <AnyPack P>
HWY_INLINE P Tanh(P x) {
  // The result is exactly 1 well before |x| = 20.
  const P a = AtMost(Magnitude(x), 20);
  // a = n ln(2) / 2 + h. One word of ln 2 is enough: its error grows like n, but tanh flattens
  // like 2^-n.
  const Exponent<P> n(a, 2 * std::numbers::log2e);
  const P h = NegMulAdd(n.value(), std::numbers::ln2 / 2, a);
  const P c = CothTimes<1>(h);
  // (e^(2 a) - 1) / (e^(2 a) + 1) = (w + h) / (w + c), where w = (2^n - 1) (c + h) / 2. As h < c,
  // it cannot round above 1.
  const P growth = MulSub(n.power(), 0.5, 0.5);
  const P sum = c + h;
  return (MulAdd(growth, sum, h) / MulAdd(growth, sum, c)) | (x & -0.0);
}

template <AnyPack P>
HWY_INLINE P Softplus(P x) {
  return AtLeast(x, 0) + Log1pOfFraction(Exp(x | -0.0));
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
