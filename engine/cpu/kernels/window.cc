#include "engine/cpu/kernels/window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/window.cc"
#include "hwy/foreach_target.h"
// These come after foreach_target.h.
#include "engine/cpu/kernels/max_pool-inl.h"
#include "engine/cpu/kernels/narrow_product-inl.h"
#include "engine/cpu/kernels/table_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
constexpr WindowKernels kKernels{kLanes<T>,
                                 MaxTileRows(kMaxTileVectors),
                                 kMaxTileVectors * kLanes<T>,
                                 Multiply<T>,
                                 MultiplyDepthwise<T>,
                                 MultiplyNarrow<T>,
                                 Pool<T, Op::kMaxPool>,
                                 Pool<T, Op::kMaxPoolPick>,
                                 Pool<T, Op::kMaxPoolSpread>};

const WindowKernels* WindowKernelsOf(DType dtype) {
  return dtype == DType::kFloat32 ? &kKernels<float> : &kKernels<double>;
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(WindowKernelsOf);

const WindowKernels& FindWindowKernels(DType dtype) {
  return *HWY_DYNAMIC_DISPATCH(WindowKernelsOf)(dtype);
}

}  // namespace gradwire::cpu
#endif
