// The vector type that kernels use, and loads and stores of part of one.

#if defined(GRADWIRE_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_LANES_INL_H
#undef GRADWIRE_LANES_INL_H
#else
#define GRADWIRE_LANES_INL_H
#endif

#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The build leaves out targets of unknown vector length, so lane counts are constants.
template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vector = hn::Vec<Tag<T>>;
template <typename T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

// From AVX2 up, masked moves are native and leave the masked-off memory alone.
inline constexpr bool kHasMaskedMoves = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

// The first `count` lanes, where count <= kLanes<T>. The others are 0.
template <typename T>
HWY_INLINE Vector<T> LoadFirst(const T* from, int64_t count) {
  const Tag<T> d;
  if constexpr (kHasMaskedMoves && sizeof(T) >= 4) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else {
    HWY_ALIGN T lanes[kLanes<T>] = {};
    for (int64_t i = 0; i < count && i < kLanes<T>; ++i) lanes[i] = from[i];
    return hn::Load(d, lanes);
  }
}

// Stores the first `count` lanes, where count is less than all of them, in halves of halves.
template <typename D>
HWY_INLINE void StorePieces(D /*d*/, [[maybe_unused]] hn::Vec<D> vector,
                            [[maybe_unused]] hn::TFromD<D>* to, [[maybe_unused]] int64_t count) {
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    auto piece = hn::LowerHalf(half, vector);
    if ((count & kHalf) != 0) {
      hn::StoreU(piece, half, to);
      to += kHalf;
      piece = UpperHalf(half, vector);  // Unqualified, because the scalar target has none.
    }
    StorePieces(half, piece, to, count);
  }
}

template <typename T>
HWY_INLINE void StoreFirst(Vector<T> vector, T* to, int64_t count) {
  const Tag<T> d;
  // AVX2 has a masked store too, but on AMD processors it is slower than the pieces.
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) {
    hn::BlendedStore(vector, hn::FirstN(d, count), d, to);
  } else if (count == kLanes<T>) {
    hn::StoreU(vector, d, to);
  } else {
    StorePieces(d, vector, to, count);
  }
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
