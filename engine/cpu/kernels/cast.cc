// Kernels that convert between dtypes.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "engine/cpu/kernels/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/cast.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "engine/cpu/kernels/block_loop-inl.h"
#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename From, typename To>
HWY_INLINE To Convert(From x) {
  return static_cast<To>(x);
}

template <typename From>
HWY_INLINE Bool IsNonzero(From x) {
  return x != 0;
}

template <auto kFromFloat>
HWY_INLINE auto FromBFloat16(BFloat16 x) -> decltype(kFromFloat(0)) {
  return kFromFloat(x);
}

template <typename T>
HWY_INLINE T OnesIf(bool condition) {
  return static_cast<T>(-int64_t{condition});
}

// Truncates and saturates, and NaN gives 0. It uses masks because GCC will not vectorise a
// conversion that sits under a condition.
template <typename From, typename To>
HWY_INLINE To Saturate(From x) {
  using Limits = std::numeric_limits<To>;
  constexpr auto kLowest = static_cast<From>(Limits::min());
  constexpr auto kEnd = 2 * static_cast<From>(To{1} << (Limits::digits - 1));  // max() + 1
  if constexpr (sizeof(To) == 8 && HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3) {    // It has no vectors.
    if (x >= kLowest && x < kEnd) [[likely]] {
      return static_cast<To>(x);
    }
  }
  const auto inside = OnesIf<Bits<From>>(x >= kLowest) & OnesIf<Bits<From>>(x < kEnd);
  const auto truncated =
      static_cast<To>(std::bit_cast<From>(std::bit_cast<Bits<From>>(x) & inside));
  return static_cast<To>(truncated | (OnesIf<To>(x < kLowest) & Limits::min()) |
                         (OnesIf<To>(x >= kEnd) & Limits::max()));
}

// Highway's emulation on other targets neither rounds nor keeps infinities, but the compiler's
// does.
constexpr bool kHasFloat16Conversions = HWY_TARGET <= HWY_AVX2 || HWY_TARGET == HWY_NEON;
using HalfTag = hn::Rebind<hwy::float16_t, Tag<float>>;

HWY_INLINE void WidenGroup(const Float16* from, float* to) {
  if constexpr (kHasFloat16Conversions) {
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
    for (int64_t i = 0; i < kSplatElements; i += kLanes<float>) {
      hn::StoreU(hn::PromoteTo(Tag<float>(), hn::LoadU(HalfTag(), halves + i)), Tag<float>(),
                 to + i);
    }
  } else {
    std::transform(from, from + kSplatElements, to,
                   [](Float16 x) { return static_cast<float>(x); });
  }
}

HWY_INLINE void NarrowGroup(const float* from, Float16* to) {
  if constexpr (kHasFloat16Conversions) {
    auto* halves = reinterpret_cast<hwy::float16_t*>(to);
    for (int64_t i = 0; i < kSplatElements; i += kLanes<float>) {
      hn::StoreU(hn::DemoteTo(HalfTag(), hn::LoadU(Tag<float>(), from + i)), HalfTag(), halves + i);
    }
  } else {
    std::transform(from, from + kSplatElements, to,
                   [](float x) { return static_cast<Float16>(x); });
  }
}

// A cast from or to float16 goes through float32, and kFunction makes the other half of the trip.
template <auto kFunction>
struct Float16Step {
  static constexpr int64_t kWidth = kSplatElements;

  template <typename Out, typename In>
  static HWY_INLINE bool Whole(int64_t column, Out* out, Row<In> in) {
    ConvertGroup(in.At(column), out + column);
    return true;
  }

  template <typename Out, typename In>
  static HWY_INLINE bool Rest(int64_t begin, int64_t end, Out* out, Row<In> in) {
    In from[kWidth] = {};
    Out to[kWidth];
    std::copy_n(in.At(begin), end - begin, from);
    ConvertGroup(from, to);
    std::copy_n(to, end - begin, out + begin);
    return true;
  }

  template <typename In, typename Out>
  static HWY_INLINE void ConvertGroup(const In* from, Out* to) {
    if constexpr (std::is_same_v<Out, float>) {
      WidenGroup(from, to);
    } else if constexpr (std::is_same_v<In, float>) {
      NarrowGroup(from, to);
    } else if constexpr (std::is_same_v<In, Float16>) {
      float floats[kWidth];
      WidenGroup(from, floats);
      ElementStep<kFunction>::Apply(kWidth, to, floats);
    } else {
      float floats[kWidth];
      ElementStep<kFunction>::Apply(kWidth, floats, from);
      NarrowGroup(floats, to);
    }
  }
};

template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, Bool, T>;

// The function that casts one element, between any types but float16.
template <typename From, typename To>
consteval auto Converter() {
  if constexpr (std::is_same_v<From, BFloat16>) {
    return FromBFloat16<Converter<float, To>()>;
  } else if constexpr (std::is_same_v<To, bool>) {
    return IsNonzero<From>;
  } else if constexpr (IsFloat(DTypeOf<To>())) {
    return Convert<From, To>;
  } else if constexpr (std::is_floating_point_v<From>) {
    return Saturate<From, To>;
  } else {
    // Between integers, signedness only decides how a narrower one is extended.
    return Convert<std::conditional_t<sizeof(From) < sizeof(To), From, Bits<From>>, Bits<To>>;
  }
}

template <typename From, typename To>
constexpr ElementwiseKernel KernelOf() {
  if constexpr (std::is_same_v<From, To>) {
    return kElementKernel<Convert<Bits<To>, Bits<To>>>;
  } else if constexpr (std::is_same_v<From, Float16>) {
    return RunBlock<Float16Step<Converter<float, To>()>, Stored<To>, From>;
  } else if constexpr (std::is_same_v<From, double> && std::is_same_v<To, Float16>) {
    return RunBlock<Float16Step<RoundToOdd>, To, From>;
  } else if constexpr (std::is_same_v<To, Float16>) {
    // An integer that float32 has to round is infinite in float16 anyway.
    return RunBlock<Float16Step<Convert<Stored<From>, float>>, To, Stored<From>>;
  } else {
    return kElementKernel<Converter<Stored<From>, To>()>;
  }
}

ElementwiseKernel CastKernel(DType from, DType to) {
  return VisitDType(from, [to]<typename From>() {
    return VisitDType(to, []<typename To>() { return KernelOf<From, To>(); });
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
