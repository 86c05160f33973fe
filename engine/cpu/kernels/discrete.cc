// Kernels for comparisons, Select, logic, remainders and integer arithmetic.

#include <cmath>
#include <cstdint>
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
template <typename T> HWY_INLINE T Invert(T a) { return static_cast<T>(~a); }
template <typename T> HWY_INLINE T And(T a, T b) { return a & b; }
template <typename T> HWY_INLINE T Or(T a, T b) { return a | b; }
template <typename T> HWY_INLINE T Xor(T a, T b) { return a ^ b; }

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
HWY_INLINE T Div(T a, T b) {
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return Neg(a);  // The lowest value over -1 would trap.
  }
  return static_cast<T>(a / b);
}

template <typename T>
HWY_INLINE T Rem(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return static_cast<T>(Sub<Bits<T>>(a, Mul<Bits<T>>(Div(a, b), b)));
  }
}

// Integers divide one at a time, and not by zero.
template <typename T, T (*kFunction)(T, T)>
bool Divide(const BlockOperand* operands, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto at = [&](int operand, int64_t column) -> T& {
      const auto [data, row_stride, splat] = operands[operand];
      return reinterpret_cast<T*>(data)[row * row_stride + (splat ? 0 : column)];
    };
    for (int64_t column = 0; column < columns; ++column) {
      if (at(2, column) == 0) return false;
      at(0, column) = kFunction(at(1, column), at(2, column));
    }
  }
  return true;
}

template <typename T>
HWY_INLINE T ShiftLeft(T a, T count) {
  return count < 8 * sizeof(T) ? static_cast<T>(Wrapping<T>{a} << count) : 0;
}

template <typename T>
HWY_INLINE T ShiftRight(T a, T count) {
  constexpr int kLast = 8 * sizeof(T) - 1;
  return static_cast<T>(static_cast<Bits<T>>(count) <= kLast ? a >> count : a >> kLast >> 1);
}

// Output number `counter` of Steele, Lea and Flood's SplitMix64, seeded with `key`.
template <typename T>
HWY_INLINE T Hash(T key, T counter) {
  uint64_t z = key + (uint64_t{counter} + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return static_cast<T>(z ^ (z >> 31));
}

ElementwiseKernel BoolKernel(Op op) {
  // clang-format off
  switch (op) {
    case Op::kSelect: return kElementKernel<Select<Bool>>;
    case Op::kEqual: return kElementKernel<Equal<Bool>>;
    case Op::kNot: return kElementKernel<Not>;
    case Op::kAnd: return kElementKernel<And<Bool>>;
    case Op::kOr: return kElementKernel<Or<Bool>>;
    case Op::kXor: return kElementKernel<Xor<Bool>>;
    default: return nullptr;
  }
  // clang-format on
}

template <typename T>
ElementwiseKernel IntegerKernel(Op op) {
  // clang-format off
  switch (op) {
    case Op::kNot: return kElementKernel<Invert<Bits<T>>>;
    case Op::kAnd: return kElementKernel<And<Bits<T>>>;
    case Op::kOr: return kElementKernel<Or<Bits<T>>>;
    case Op::kXor: return kElementKernel<Xor<Bits<T>>>;
    case Op::kShiftLeft: return kElementKernel<ShiftLeft<Bits<T>>>;
    case Op::kShiftRight: return kElementKernel<ShiftRight<T>>;
    case Op::kHash: return kElementKernel<Hash<Bits<T>>>;
    case Op::kNeg: return kElementKernel<Neg<Bits<T>>>;
    case Op::kAbs: return kElementKernel<Abs<T>>;
    case Op::kSign: return kElementKernel<Sign<T>>;
    case Op::kAdd: return kElementKernel<Add<Bits<T>>>;
    case Op::kSub: return kElementKernel<Sub<Bits<T>>>;
    case Op::kMul: return kElementKernel<Mul<Bits<T>>>;
    case Op::kDiv: return Divide<T, Div<T>>;
    case Op::kRem: return Divide<T, Rem<T>>;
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
  if constexpr (std::is_integral_v<T>) {
    return IntegerKernel<T>(op);
  } else {
    return op == Op::kRem ? kElementKernel<Rem<T>> : nullptr;
  }
}

ElementwiseKernel DiscreteKernel(Op op, DType dtype) {
  return VisitDType(dtype, [op]<typename T>() -> ElementwiseKernel {
    if constexpr (std::is_same_v<T, bool>) {
      return BoolKernel(op);
    } else if constexpr (IsHalf(DTypeOf<T>())) {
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
