// Pack: a few float vectors that every operation treats as one.
//
// A long formula applied to one vector after another waits on its own latencies. Applied to a
// pack, its instructions are interleaved, and a check for rare inputs is one branch for them all.

#if defined(GRADWIRE_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_PACK_INL_H
#undef GRADWIRE_PACK_INL_H
#else
#define GRADWIRE_PACK_INL_H
#endif

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// The operations are friends so that a number converts to a pack in any position. GCC does not
// extend the target of HWY_BEFORE_NAMESPACE to friends.
#define GW_PACK_OP HWY_ATTR friend HWY_INLINE

template <typename T, int kVectors, typename = std::make_index_sequence<kVectors>>
struct Pack;

template <typename T, int kVectors, size_t... kI>
struct Pack<T, kVectors, std::index_sequence<kI...>> {
  using Element = T;
  using Bits = hwy::MakeUnsigned<T>;
  using Indices = std::index_sequence<kI...>;
  using Single = Pack<T, 1>;
  template <size_t>
  using Part = Vector<T>;

  static constexpr int64_t kSize = kVectors * kLanes<T>;
  static constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
  static constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr int kSignBit = sizeof(T) * 8 - 1;
  static constexpr T kSmallestNormal = std::numeric_limits<T>::min();
  static constexpr T kLargest = std::numeric_limits<T>::max();
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  // Adding this rounds a number of magnitude below a third of it to an integer, which is then
  // also found in the low bits of the sum.
  static constexpr T kRounder = T{1.5} * (Bits{1} << kMantissaBits);

  struct Mask {
    hn::Mask<Tag<T>> parts[kVectors];

    GW_PACK_OP Mask operator&(Mask a, Mask b) { return {hn::And(a.parts[kI], b.parts[kI])...}; }
    GW_PACK_OP Mask operator|(Mask a, Mask b) { return {hn::Or(a.parts[kI], b.parts[kI])...}; }
    GW_PACK_OP bool All(Mask mask) {
      auto all = mask.parts[0];
      ((all = hn::And(all, mask.parts[kI])), ...);
      return hn::AllTrue(Tag<T>(), all);
    }
  };

  Vector<T> parts[kVectors];

  HWY_INLINE explicit Pack(Part<kI>... vectors) : parts{vectors...} {}
  HWY_INLINE explicit(false) Pack(double number)
      : parts{Part<kI>(hn::Set(Tag<T>(), static_cast<T>(number)))...} {}

  static HWY_INLINE Pack Load(const T* from) {
    return Pack(hn::LoadU(Tag<T>(), from + kI * kLanes<T>)...);
  }
  HWY_ATTR friend HWY_INLINE void Store(Pack a, T* to) {
    (hn::StoreU(a.parts[kI], Tag<T>(), to + kI * kLanes<T>), ...);
  }

  GW_PACK_OP Pack operator-(Pack a) { return Pack(hn::Neg(a.parts[kI])...); }
  GW_PACK_OP Pack operator+(Pack a, Pack b) { return Pack(hn::Add(a.parts[kI], b.parts[kI])...); }
  GW_PACK_OP Pack operator-(Pack a, Pack b) { return Pack(hn::Sub(a.parts[kI], b.parts[kI])...); }
  GW_PACK_OP Pack operator*(Pack a, Pack b) { return Pack(hn::Mul(a.parts[kI], b.parts[kI])...); }
  GW_PACK_OP Pack operator/(Pack a, Pack b) { return Pack(hn::Div(a.parts[kI], b.parts[kI])...); }
  // a * b + c, a * b - c and c - a * b. They round once if HWY_NATIVE_FMA, and otherwise twice.
  GW_PACK_OP Pack MulAdd(Pack a, Pack b, Pack c) {
    return Pack(hn::MulAdd(a.parts[kI], b.parts[kI], c.parts[kI])...);
  }
  GW_PACK_OP Pack MulSub(Pack a, Pack b, Pack c) {
    return Pack(hn::MulSub(a.parts[kI], b.parts[kI], c.parts[kI])...);
  }
  GW_PACK_OP Pack NegMulAdd(Pack a, Pack b, Pack c) {
    return Pack(hn::NegMulAdd(a.parts[kI], b.parts[kI], c.parts[kI])...);
  }
  GW_PACK_OP Pack SquareRoot(Pack a) { return Pack(hn::Sqrt(a.parts[kI])...); }
  GW_PACK_OP Pack Floor(Pack a) { return Pack(hn::Floor(a.parts[kI])...); }
  GW_PACK_OP Pack Magnitude(Pack a) { return Pack(hn::Abs(a.parts[kI])...); }
  GW_PACK_OP Pack CopySign(Pack a, Pack sign) {
    return Pack(hn::CopySign(a.parts[kI], sign.parts[kI])...);
  }

  GW_PACK_OP Mask operator==(Pack a, Pack b) { return {hn::Eq(a.parts[kI], b.parts[kI])...}; }
  GW_PACK_OP Mask operator<(Pack a, Pack b) { return {hn::Lt(a.parts[kI], b.parts[kI])...}; }
  GW_PACK_OP Mask operator<=(Pack a, Pack b) { return {hn::Le(a.parts[kI], b.parts[kI])...}; }
  GW_PACK_OP Mask operator>(Pack a, Pack b) { return b < a; }
  GW_PACK_OP Mask operator>=(Pack a, Pack b) { return b <= a; }
  // False for NaN.
  GW_PACK_OP Mask IsNumber(Pack a) { return {hn::Eq(a.parts[kI], a.parts[kI])...}; }
  // True only if no element is NaN. Infinities of both signs can make it false too.
  GW_PACK_OP bool AllNumbers(Pack a) {
    const auto sum = (a.parts[kI] + ...);
    return hn::AllTrue(Tag<T>(), hn::Eq(sum, sum));
  }
  GW_PACK_OP Pack Where(Mask mask, Pack yes, Pack no) {
    return Pack(hn::IfThenElse(mask.parts[kI], yes.parts[kI], no.parts[kI])...);
  }
  GW_PACK_OP Pack ZeroWhere(Mask mask, Pack no) {
    return Pack(hn::IfThenZeroElse(mask.parts[kI], no.parts[kI])...);
  }

  // These give `a` if either is NaN, which hn::Min and hn::Max do only on x86.
  GW_PACK_OP Pack AtMost(Pack a, Pack limit) {
    if constexpr (kIsX86Vector) return Pack(hn::Min(limit.parts[kI], a.parts[kI])...);
    return Where(a > limit, limit, a);
  }
  GW_PACK_OP Pack AtLeast(Pack a, Pack limit) {
    if constexpr (kIsX86Vector) return Pack(hn::Max(limit.parts[kI], a.parts[kI])...);
    return Where(a < limit, limit, a);
  }
  GW_PACK_OP Pack ClampMagnitude(Pack a, Pack limit) { return AtMost(AtLeast(a, -limit), limit); }

  // Operations on the bits of each lane, taken as an unsigned integer.
  GW_PACK_OP Pack operator&(Pack a, Pack b) { return Pack(hn::And(a.parts[kI], b.parts[kI])...); }
  GW_PACK_OP Pack operator|(Pack a, Pack b) { return Pack(hn::Or(a.parts[kI], b.parts[kI])...); }
  GW_PACK_OP Pack operator^(Pack a, Pack b) { return Pack(hn::Xor(a.parts[kI], b.parts[kI])...); }
  GW_PACK_OP Pack AddBits(Pack a, Pack b) {
    return Pack(AsFloats(hn::Add(AsBits(a.parts[kI]), AsBits(b.parts[kI])))...);
  }
  GW_PACK_OP Pack SubtractBits(Pack a, Pack b) {
    return Pack(AsFloats(hn::Sub(AsBits(a.parts[kI]), AsBits(b.parts[kI])))...);
  }
  template <int kCount>
  static HWY_INLINE Pack ShiftLeft(Pack a) {
    return Pack(AsFloats(hn::ShiftLeft<kCount>(AsBits(a.parts[kI])))...);
  }
  template <int kCount>
  static HWY_INLINE Pack ShiftRight(Pack a) {
    return Pack(AsFloats(hn::ShiftRight<kCount>(AsBits(a.parts[kI])))...);
  }
  GW_PACK_OP Mask HasLowestBit(Pack a) {
    return {hn::RebindMask(Tag<T>(), hn::TestBit(AsBits(a.parts[kI]), hn::Set(Tag<Bits>(), 1)))...};
  }

  // Whether no lane is NaN or of greater magnitude than `limit`. Magnitudes are ordered as their
  // bits are, and integer instructions leave the multipliers free, which comparisons do not.
  GW_PACK_OP bool AllWithin(Pack a, Pack limit) {
    Pack magnitudes = Magnitude(a);
    if constexpr (sizeof(T) == 4) {  // Few targets have a 64-bit Max.
      auto largest = AsBits(magnitudes.parts[0]);
      ((largest = kI == 0 ? largest : hn::Max(largest, AsBits(magnitudes.parts[kI]))), ...);
      magnitudes = Pack(Part<kI>(AsFloats(largest))...);
    }
    const Pack room = SubtractBits(limit, magnitudes);
    const Vector<T> signs = sizeof(T) == 4 ? room.parts[0] : (room.parts[kI] | ...);
    const hn::RebindToSigned<Tag<T>> d;
    return hn::AllFalse(d, hn::Lt(hn::BitCast(d, signs), hn::Zero(d)));
  }

  // kFunction(packs...), for a kFunction of Singles that is seldom called and so kept out of line.
  template <auto kFunction, typename... Packs>
  static HWY_INLINE Pack Rarely(Packs... packs) {
    return Pack(OnPart<kFunction, kI>(packs...)...);
  }

 private:
  static constexpr bool kIsX86Vector = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3;

  static HWY_INLINE Vector<Bits> AsBits(Vector<T> a) { return hn::BitCast(Tag<Bits>(), a); }
  static HWY_INLINE Vector<T> AsFloats(Vector<Bits> a) { return hn::BitCast(Tag<T>(), a); }

  template <auto kFunction, size_t kPart, typename... Packs>
  static HWY_INLINE Vector<T> OnPart(Packs... packs) {
    return Single::template OutOfLine<kFunction>(packs.parts[kPart]...);
  }

  template <auto kFunction, typename... Vectors>
  static HWY_NOINLINE Vector<T> OutOfLine(Vectors... vectors) {
    return kFunction(Single(vectors)...).parts[0];
  }

  template <typename, int, typename>
  friend struct Pack;
};

#undef GW_PACK_OP

template <typename P>
concept AnyPack = requires { typename P::Single; };

template <AnyPack P>
inline constexpr bool kIsFloat32 = P::kMantissaBits == 23;

// c0 + c1 x + c2 x^2 + ...
template <AnyPack P, typename... Higher>
HWY_INLINE P Polynomial(P x, double c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return c0;
  } else {
    return MulAdd(Polynomial(x, higher...), x, c0);
  }
}

// `function` of each lane by itself: the slowest way, for the rarest inputs.
template <AnyPack P, typename Function, typename... Packs>
HWY_INLINE P LaneByLane(Function function, P first, Packs... others) {
  static_assert(std::is_same_v<P, typename P::Single>);
  typename P::Element lanes[P::kSize];
  for (int64_t i = 0; i < P::kSize; ++i) {
    lanes[i] = function(hn::ExtractLane(first.parts[0], i), hn::ExtractLane(others.parts[0], i)...);
  }
  return P::Load(lanes);
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
