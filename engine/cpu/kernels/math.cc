// Kernels for the elementary functions.

#include "engine/cpu/kernels/elementwise_families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/math.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "engine/cpu/kernels/gaussian-inl.h"
#include "engine/cpu/kernels/math-inl.h"
#include "engine/cpu/kernels/pack_kernel-inl.h"
#include "engine/cpu/kernels/pow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
ElementwiseKernel KernelOf(Op op) {
  // clang-format off
  switch (op) {
    case Op::kPow: return GW_PACK_KERNEL(Pow, 4);
    case Op::kExp: return GW_PACK_KERNEL(Exp, 4);
    case Op::kLog: return GW_PACK_KERNEL(Log, 4);
    case Op::kLog1p: return GW_PACK_KERNEL(Log1p, 4);
    case Op::kErf: return GW_PACK_KERNEL(Erf, 4);
    case Op::kSin: return GW_PACK_KERNEL(Sin, 4);
    case Op::kCos: return GW_PACK_KERNEL(Cos, 4);
    default: return nullptr;
  }
  // clang-format on
}

ElementwiseKernel MathKernel(Op op, DType dtype) {
  return dtype == DType::kFloat32 ? KernelOf<float>(op) : KernelOf<double>(op);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(MathKernel);

ElementwiseKernel FindMathKernel(Op op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(MathKernel)(op, dtype);
}

}  // namespace gradwire::cpu
#endif
