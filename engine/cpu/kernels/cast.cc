// Kernels that convert between dtypes.

#include <cstdint>
#include <limits>
#include <type_traits>

#include "engine/cpu/kernels/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/cast.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "engine/cpu/kernels/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename From, typename To>
HWY_INLINE To Convert(From x) {
  if constexpr (IsFloat(DTypeOf<From>()) && IsInteger(DTypeOf<To>())) {
    using Limits = std::numeric_limits<To>;
    const double wide = x;
    if (wide != wide) return 0;
    if (wide <= static_cast<double>(Limits::min())) return Limits::min();
    if (wide >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);
}

ElementwiseKernel CastKernel(DType from, DType to) {
  return VisitDType(from, [to]<typename From>() {
    return VisitDType(to, []<typename To>() { return kElementKernel<Convert<From, To>>; });
  });
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(CastKernel);

ElementwiseKernel FindCastKernel(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(CastKernel)(from, to);
}

}  // namespace gradwire::cpu
#endif
