// Sum, maximum and minimum, across vectors and along a row.

#if defined(GRADWIRE_REDUCERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_REDUCERS_INL_H
#undef GRADWIRE_REDUCERS_INL_H
#else
#define GRADWIRE_REDUCERS_INL_H
#endif

#include <limits>
#include <type_traits>

#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// A reducer has an identity, combines two vectors lane by lane, and combines the lanes of one.

template <typename Element>
struct SumOf {
  using T = Element;
  static constexpr T kIdentity = 0;
  static HWY_INLINE Vector<T> Combine(Vector<T> a, Vector<T> b) { return hn::Add(a, b); }
  static HWY_INLINE T Finish(Vector<T> a) { return hn::GetLane(hn::SumOfLanes(Tag<T>(), a)); }
};

// NaN if any element is.
template <typename Element, bool kLargest>
struct ExtremeOf {
  using T = Element;
  using Limits = std::numeric_limits<T>;
  static constexpr T kLow = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T kHigh = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kIdentity = kLargest ? kLow : kHigh;

  static HWY_INLINE Vector<T> Combine(Vector<T> a, Vector<T> b) {
    const Vector<T> extreme = kLargest ? hn::Max(a, b) : hn::Min(a, b);
    if constexpr (std::is_integral_v<T>) return extreme;
    // A lane with every bit set is a NaN.
    return hn::Or(extreme, hn::VecFromMask(Tag<T>(), hn::Not(hn::And(hn::Eq(a, a), hn::Eq(b, b)))));
  }
  static HWY_INLINE T Finish(Vector<T> a) {
    const Tag<T> d;
    if (!hn::AllTrue(d, hn::Eq(a, a))) return Limits::quiet_NaN();
    return hn::GetLane(kLargest ? hn::MaxOfLanes(d, a) : hn::MinOfLanes(d, a));
  }
};

// The first `count` lanes from memory, and `filler` in the others.
template <typename T>
HWY_INLINE Vector<T> LoadFirstOr(T filler, const T* from, int64_t count) {
  const Tag<T> d;
  return hn::IfThenElse(hn::FirstN(d, count), LoadFirst(from, count), hn::Set(d, filler));
}

// Rounding errors grow with the number of terms that one accumulator adds in turn. Past this many,
// a range is halved, so that they grow only with its logarithm.
inline constexpr int64_t kMaxTermsInTurn = 16;

template <typename Reducer, typename T = Reducer::T>
Vector<T> ReduceLongRow(const T* row, int64_t length);

// Leaves the lanes for Reducer::Finish.
template <typename Reducer, typename T = Reducer::T>
HWY_INLINE Vector<T> ReduceRow(const T* row, int64_t length) {
  const Tag<T> d;
  constexpr int64_t kStep = 4 * kLanes<T>;
  if (length > kMaxTermsInTurn * kStep) return ReduceLongRow<Reducer>(row, length);
  const auto pair = [&](int64_t i) HWY_ATTR {
    return Reducer::Combine(hn::LoadU(d, row + i), hn::LoadU(d, row + i + kLanes<T>));
  };
  Vector<T> result = hn::Set(d, Reducer::kIdentity);
  int64_t i = 0;
  for (; i + kStep <= length; i += kStep) {
    result = Reducer::Combine(result, Reducer::Combine(pair(i), pair(i + kStep / 2)));
  }
  for (; i + kLanes<T> <= length; i += kLanes<T>)
    result = Reducer::Combine(result, hn::LoadU(d, row + i));
  if (i == length) return result;
  return Reducer::Combine(result, LoadFirstOr(Reducer::kIdentity, row + i, length - i));
}

template <typename Reducer, typename T>
HWY_NOINLINE Vector<T> ReduceLongRow(const T* row, int64_t length) {
  const int64_t half = (length / 2) & -(4 * kLanes<T>);
  const Vector<T> first = ReduceRow<Reducer>(row, half);
  return Reducer::Combine(first, ReduceRow<Reducer>(row + half, length - half));
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
