// Kernels for the smooth activations and their slopes.

#include "engine/cpu/kernels/elementwise_families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/activations.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "engine/cpu/kernels/gaussian-inl.h"
#include "engine/cpu/kernels/logistic-inl.h"
#include "engine/cpu/kernels/pack_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

// Nearly every Swish has the constant beta 1, which takes less work.
template <typename T, ElementwiseKernel kOfAnyBeta, ElementwiseKernel kOfUnitBeta>
bool ChooseByBeta(const BlockOperand* operands, int64_t rows, int64_t columns) {
  const BlockOperand& beta = operands[2];
  const bool constant = beta.splat && rows > 0 && (rows == 1 || beta.row_stride == 0);
  const bool unit = constant && *reinterpret_cast<const T*>(beta.data) == 1;
  return (unit ? kOfUnitBeta : kOfAnyBeta)(operands, rows, columns);
}

template <typename T>
ElementwiseKernel KernelOf(Op op) {
  // clang-format off
  switch (op) {
    case Op::kSigmoid: return GW_PACK_KERNEL(Sigmoid, 2);
    case Op::kTanh: return GW_PACK_KERNEL(Tanh, 4);
    case Op::kSoftplus: return GW_PACK_KERNEL(Softplus, 4);
    case Op::kSwish:
      return ChooseByBeta<T, GW_PACK_KERNEL(Swish, 2), GW_PACK_KERNEL(Silu, 2)>;
    case Op::kSwishSlope:
      return ChooseByBeta<T, GW_PACK_KERNEL(SwishSlope, 2), GW_PACK_KERNEL(SiluSlope, 2)>;
    case Op::kGelu: return GW_PACK_KERNEL(Gelu, 4);
    case Op::kGeluSlope: return GW_PACK_KERNEL(GeluSlope, 4);
    case Op::kGeluTanh: return GW_PACK_KERNEL(GeluTanh, 2);
    case Op::kGeluTanhSlope: return GW_PACK_KERNEL(GeluTanhSlope, 2);
    default: return nullptr;
  }
  // clang-format on
}

ElementwiseKernel ActivationKernel(Op op, DType dtype) {
  return dtype == DType::kFloat32 ? KernelOf<float>(op) : KernelOf<double>(op);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(ActivationKernel);

ElementwiseKernel FindActivationKernel(Op op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ActivationKernel)(op, dtype);
}

}  // namespace gradwire::cpu
#endif
