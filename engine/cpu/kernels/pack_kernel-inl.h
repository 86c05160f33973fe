// Makes an ElementwiseKernel of a function of packs.

#if defined(GW_PACK_KERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GW_PACK_KERNEL_INL_H
#undef GW_PACK_KERNEL_INL_H
#else
#define GW_PACK_KERNEL_INL_H
#endif

#include <cstddef>
#include <cstdint>
#include <utility>

#include "engine/cpu/kernels/block_loop-inl.h"
#include "engine/cpu/kernels/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// kOfMany and kOfOne are the same function, of a Many and of its Single.
template <auto kOfMany, auto kOfOne, AnyPack Many>
struct PackStep {
  using T = Many::Element;
  using One = Many::Single;
  static_assert(kLanes<T> <= kSplatElements);

  static constexpr int64_t kWidth = Many::kSize;

  template <typename... Rows>
  static HWY_INLINE bool Whole(int64_t column, T* out, Rows... in) {
    Store(kOfMany(LoadMany(in, column, typename Many::Indices())...), out + column);
    return true;
  }

  template <typename... Rows>
  static HWY_INLINE bool Rest(int64_t begin, int64_t end, T* out, Rows... in) {
    int64_t column = begin;
    for (; column + One::kSize <= end; column += One::kSize) {
      Store(kOfOne(One::Load(in.At(column))...), out + column);
    }
    if (const int64_t count = end - column; count > 0) {
      StoreFirst(kOfOne(LoadPadded(in.At(column), count)...).parts[0], out + column, count);
    }
    return true;
  }

  // A pack can be longer than a splat. The vectors within each splat's length share an address.
  template <size_t... kI>
  static HWY_INLINE Many LoadMany(Row<T> in, int64_t column, std::index_sequence<kI...> /*parts*/) {
    return Many(LoadPart<kI * kLanes<T>>(in, column)...);
  }

  template <int64_t kOffset>
  static HWY_INLINE Vector<T> LoadPart(Row<T> in, int64_t column) {
    constexpr int64_t kWithin = kOffset % kSplatElements;
    return hn::LoadU(Tag<T>(), in.At(column + (kOffset - kWithin)) + kWithin);
  }

  // Pads with 1, which sends no function down a slow path.
  static HWY_INLINE One LoadPadded(const T* from, int64_t count) {
    return Where({hn::FirstN(Tag<T>(), count)}, One(LoadFirst(from, count)), 1);
  }
};

template <auto kOfMany, auto kOfOne, AnyPack Many, typename... In>
constexpr ElementwiseKernel PackKernelOf(Many (* /*signature*/)(In...)) {
  return RunBlock<PackStep<kOfMany, kOfOne, Many>, typename Many::Element, typename In::Element...>;
}

// In a template of the element type T: the kernel of the function template `name`, which works on
// `vectors` vectors at a time. More of them hide more latency, until registers run out.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot have them.
#define GW_PACK_KERNEL(name, vectors) \
  PackKernelOf<name<Pack<T, vectors>>, name<Pack<T, 1>>>(name<Pack<T, vectors>>)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
