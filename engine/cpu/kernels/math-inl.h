// Elementary functions of vectors.

#if defined(GRADWIRE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_MATH_INL_H
#undef GRADWIRE_MATH_INL_H
#else
#define GRADWIRE_MATH_INL_H
#endif

#include <cmath>

#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

template <typename T>
HWY_INLINE Vector<T> EachLane(Vector<T> x, double (*function)(double)) {
  HWY_ALIGN T lanes[kLanes<T>];
  hn::Store(x, Tag<T>(), lanes);
  for (T& lane : lanes) lane = static_cast<T>(function(lane));
  return hn::Load(Tag<T>(), lanes);
}

template <typename T>
HWY_INLINE Vector<T> Exp(Vector<T> x) {
  return EachLane<T>(x, std::exp);
}

template <typename T>
HWY_INLINE Vector<T> Log(Vector<T> x) {
  return EachLane<T>(x, std::log);
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
