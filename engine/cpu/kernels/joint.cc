#include "engine/cpu/kernels/joint.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/joint.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "engine/cpu/kernels/logistic-inl.h"
#include "engine/cpu/kernels/optimizer-inl.h"
#include "engine/cpu/kernels/pack_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

// A joint function takes its inputs, and hands each result to `put` as soon as it has it: GCC would
// return several packs through memory.

struct SiluAndSlope {
  static constexpr size_t kResults = 2;
  static constexpr size_t kTensors = 1;
  static constexpr size_t kScalars = 0;

  template <AnyPack P, typename Put>
  static HWY_INLINE void Run(const Put& put, P x) {
    if (AllWithin(x, kExpRange<P>)) [[likely]] {  // The two then share their exponential.
      P slope = GateSlopeInRange(x, x);
      put(0, GateInRange<Factor::kSmall>(x, x));
      put(1, slope);
    } else {
      put(0, Silu(x));
      put(1, SiluSlope(x));
    }
  }
};

struct Adam {
  static constexpr size_t kResults = 3;
  static constexpr size_t kTensors = 4;
  static constexpr size_t kScalars = 6;

  template <AnyPack P, typename Put>
  static HWY_INLINE void Run(const Put& put, P g, P m, P v, P w, P m_decay, P m_gain, P v_decay,
                             P v_gain, P rate, P eps) {
    m = Moment(m, g, m_decay, m_gain);
    v = SquareMoment(v, g, v_decay, v_gain);
    put(0, m);
    put(1, v);
    put(2, AdamUpdate(w, m, v, rate, eps));
  }
};

template <typename Function, typename T, size_t... kOut, size_t... kIn, size_t... kScalar>
HWY_INLINE void RunJoint(const BlockOperand* operands, int64_t rows, int64_t columns,
                         std::index_sequence<kOut...> /*results*/,
                         std::index_sequence<kIn...> /*tensors*/,
                         std::index_sequence<kScalar...> /*scalars*/) {
  using Many =
      Pack<T, Function::kScalars == 0 ? 2 : 1>;  // The scalars take the registers of a second.
  using One = Pack<T, 1>;
  using Loads = PackStep<nullptr, nullptr, Many>;
  T* out[] = {reinterpret_cast<T*>(operands[kOut].data)...};
  Row<T> in[] = {Row<T>(operands[Function::kResults + kIn])...};
  [[maybe_unused]] const std::array<T, Function::kScalars> scalars = {*reinterpret_cast<const T*>(
      operands[Function::kResults + Function::kTensors + kScalar].data)...};
  for (int64_t row = 0; row < rows; ++row) {
    int64_t column = 0;
    for (; column + Many::kSize <= columns; column += Many::kSize) {
      Function::Run([&](int i, Many result) HWY_ATTR { Store(result, out[i] + column); },
                    Loads::LoadMany(in[kIn], column, typename Many::Indices())...,
                    Many(scalars[kScalar])...);
    }
    for (; column < columns; column += One::kSize) {
      const int64_t count = std::min(One::kSize, columns - column);
      Function::Run([&](int i, One result)
                        HWY_ATTR { StoreFirst(result.parts[0], out[i] + column, count); },
                    Loads::LoadPadded(in[kIn].At(column), count)..., One(scalars[kScalar])...);
    }
    if (row + 1 == rows) return;
    ((out[kOut] += operands[kOut].row_stride), ...);
    (in[kIn].Next(), ...);
  }
}

template <typename Function, typename T>
bool JointKernel(const BlockOperand* operands, int64_t rows, int64_t columns) {
  RunJoint<Function, T>(operands, rows, columns, std::make_index_sequence<Function::kResults>(),
                        std::make_index_sequence<Function::kTensors>(),
                        std::make_index_sequence<Function::kScalars>());
  return true;
}

template <typename T>
ElementwiseKernel KernelOf(Joint joint) {
  return joint == Joint::kAdam ? JointKernel<Adam, T> : JointKernel<SiluAndSlope, T>;
}

ElementwiseKernel JointKernelOf(Joint joint, DType dtype) {
  return dtype == DType::kFloat32 ? KernelOf<float>(joint) : KernelOf<double>(joint);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(JointKernelOf);

ElementwiseKernel FindJointKernel(Joint joint, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(JointKernelOf)(joint, dtype);
}

}  // namespace gradwire::cpu
#endif
