// The optimisers' updates, for packs.

#if defined(GRADWIRE_OPTIMIZER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_OPTIMIZER_INL_H
#undef GRADWIRE_OPTIMIZER_INL_H
#else
#define GRADWIRE_OPTIMIZER_INL_H
#endif

#include "engine/cpu/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// Subnormal numbers are slow on many processors, and a decaying moment would stay among them.
template <AnyPack P>
HWY_INLINE P FlushToZero(P a) {
  return ZeroWhere(Magnitude(a) < P::kSmallestNormal, a);
}

template <AnyPack P>
HWY_INLINE P Moment(P m, P g, P decay, P gain) {
  return FlushToZero(MulAdd(decay, m, gain * g));
}

template <AnyPack P>
HWY_INLINE P SquareMoment(P v, P g, P decay, P gain) {
  return Moment(v, g, decay, gain * g);
}

template <AnyPack P>
HWY_INLINE P AdamUpdate(P w, P m, P v, P rate, P eps) {
  return w - rate * m / (SquareRoot(v) + eps);
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
