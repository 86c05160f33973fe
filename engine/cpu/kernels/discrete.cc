// Kernels for comparisons, Select, logic and integer arithmetic.

#include <cstdint>
#include <optional>
#include <type_traits>

#include "engine/cpu/kernels/elementwise_families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/discrete.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "engine/cpu/kernels/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

// Unsigned arithmetic wraps, and gives the same bits for either signedness. Narrow operands are
// widened here, or else they would be promoted to int, whose products can overflow.
template <typename T>
using Wrapping = std::common_type_t<Bits<T>, unsigned>;

// clang-format off
template <typename T> HWY_INLINE T Select(Bool condition, T a, T b) { return condition != 0 ? a : b; }
template <typename T> HWY_INLINE Bool Equal(T a, T b) { return a == b; }
template <typename T> HWY_INLINE Bool Less(T a, T b) { return a < b; }
template <typename T> HWY_INLINE Bool LessEqual(T a, T b) { return a <= b; }

HWY_INLINE Bool Not(Bool a) { return a ^ 1; }
HWY_INLINE Bool And(Bool a, Bool b) { return a & b; }
HWY_INLINE Bool Or(Bool a, Bool b) { return a | b; }

template <typename T> HWY_INLINE T Neg(T a) { return static_cast<T>(-static_cast<Wrapping<T>>(a)); }
template <typename T> HWY_INLINE T Abs(T a) { return a > 0 || std::is_unsigned_v<T> ? a : Neg(a); }
template <typename T> HWY_INLINE T Sign(T a) { return static_cast<T>(Less<T>(0, a) - Less<T>(a, 0)); }
template <typename T> HWY_INLINE T Add(T a, T b) { return static_cast<T>(a + b); }
template <typename T> HWY_INLINE T Sub(T a, T b) { return static_cast<T>(a - b); }
template <typename T> HWY_INLINE T Mul(T a, T b) { return static_cast<T>(Wrapping<T>{a} * b); }
template <typename T> HWY_INLINE T Min(T a, T b) { return a < b ? a : b; }
template <typename T> HWY_INLINE T Max(T a, T b) { return a < b ? b : a; }
// clang-format on

template <typename T>
HWY_INLINE std::optional<T> Div(T a, T b) {
  if (b == 0) return std::nullopt;
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return Neg(a);  // The lowest value over -1 would trap.
  }
  return static_cast<T>(a / b);
}

ElementwiseKernel BoolKernel(Op op) {
  // clang-format off
  switch (op) {
    case Op::kSelect: return kElementKernel<Select<Bool>>;
    case Op::kEqual: return kElementKernel<Equal<Bool>>;
    case Op::kNot: return kElementKernel<Not>;
    case Op::kAnd: return kElementKernel<And>;
    case Op::kOr: return kElementKernel<Or>;
    default: return nullptr;
  }
  // clang-format on
}

template <typename T>
ElementwiseKernel IntegerKernel(Op op) {
  // clang-format off
  switch (op) {
    case Op::kNeg: return kElementKernel<Neg<Bits<T>>>;
    case Op::kAbs: return kElementKernel<Abs<T>>;
    case Op::kSign: return kElementKernel<Sign<T>>;
    case Op::kAdd: return kElementKernel<Add<Bits<T>>>;
    case Op::kSub: return kElementKernel<Sub<Bits<T>>>;
    case Op::kMul: return kElementKernel<Mul<Bits<T>>>;
    case Op::kDiv: return kElementKernel<Div<T>>;
    case Op::kMin: return kElementKernel<Min<T>>;
    case Op::kMax: return kElementKernel<Max<T>>;
    default: return nullptr;
  }
  // clang-format on
}

template <typename T>
ElementwiseKernel NumberKernel(Op op) {
  // clang-format off
  switch (op) {
    case Op::kSelect: return kElementKernel<Select<Bits<T>>>;
    case Op::kEqual: return kElementKernel<Equal<T>>;
    case Op::kLess: return kElementKernel<Less<T>>;
    case Op::kLessEqual: return kElementKernel<LessEqual<T>>;
    default: break;
  }
  // clang-format on
  if constexpr (std::is_integral_v<T>) return IntegerKernel<T>(op);
  return nullptr;
}

ElementwiseKernel DiscreteKernel(Op op, DType dtype) {
  return VisitDType(dtype, [op]<typename T>() -> ElementwiseKernel {
    if constexpr (std::is_same_v<T, bool>) {
      return BoolKernel(op);
    } else if constexpr (std::is_same_v<T, Float16>) {
      return nullptr;
    } else {
      return NumberKernel<T>(op);
    }
  });
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(DiscreteKernel);

ElementwiseKernel FindDiscreteKernel(Op op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(DiscreteKernel)(op, dtype);
}

}  // namespace gradwire::cpu
#endif
