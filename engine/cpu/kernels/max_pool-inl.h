// The kernels of max-pooling and its derivatives, with a channel in each lane.

#if defined(GRADWIRE_MAX_POOL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_MAX_POOL_INL_H
#undef GRADWIRE_MAX_POOL_INL_H
#else
#define GRADWIRE_MAX_POOL_INL_H
#endif

#include "engine/cpu/kernels/lanes-inl.h"
#include "engine/cpu/kernels/window.h"
#include "engine/program/op.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// One vector of channels, or the last `count` channels, of one window.
template <typename T, Op kOp, bool kWhole, typename Taps>
HWY_INLINE void PoolVector(const T* x, const Taps& taps, Offsets at, int64_t count, const T* from,
                           T* to) {
  const Tag<T> d;
  const auto load = [&](const T* where)
                        HWY_ATTR { return kWhole ? hn::LoadU(d, where) : LoadFirst(where, count); };
  const auto store = [&](Vector<T> vector, T* where) HWY_ATTR {
    kWhole ? hn::StoreU(vector, d, where) : StoreFirst(vector, where, count);
  };
  Vector<T> largest = load(x + at.first + taps[0].first);
#pragma GCC unroll 4
  for (size_t i = 1; i < taps.size(); ++i) {
    const Vector<T> next = load(x + at.first + taps[i].first);
    largest = hn::IfThenElse(hn::AndNot(hn::Gt(next, largest), hn::Eq(next, next)), largest, next);
  }
  if constexpr (kOp == Op::kMaxPool) return store(largest, to + at.second);

  Vector<T> value = kOp == Op::kMaxPoolSpread ? load(from + at.second) : hn::Zero(d);
  auto seeking = hn::FirstN(d, kLanes<T>);
#pragma GCC unroll 4
  for (const Offsets& tap : taps) {
    const int64_t place = at.first + tap.first;
    const Vector<T> next = load(x + place);
    const auto passed = hn::AndNot(hn::Eq(next, largest), hn::Eq(next, next));
    const auto chosen = hn::AndNot(passed, seeking);
    seeking = hn::And(passed, seeking);
    if constexpr (kOp == Op::kMaxPoolSpread) {
      store(hn::Add(load(to + place), hn::IfThenElseZero(chosen, value)), to + place);
    } else {
      value = hn::IfThenElse(chosen, load(from + place), value);
    }
  }
  if constexpr (kOp == Op::kMaxPoolPick) store(value, to + at.second);
}

template <typename T, Op kOp>
void Pool(const PoolWindows& windows, const std::byte* operand, std::byte* result) {
  const auto [bytes, pixels, taps, channels] = windows;
  const auto* const x = reinterpret_cast<const T*>(bytes);
  const auto* const from = reinterpret_cast<const T*>(operand);
  auto* const to = reinterpret_cast<T*>(result);
  // The commonest window keeps its taps in registers.
  if (constexpr size_t kTaps = 4; taps.size() == kTaps && channels % kLanes<T> == 0) {
    const std::array<Offsets, kTaps> four = {taps[0], taps[1], taps[2], taps[3]};
    for (const Offsets at : pixels) {
      for (int64_t i = 0; i < channels; i += kLanes<T>) {
        PoolVector<T, kOp, true>(x, four, {at.first + i, at.second + i}, kLanes<T>, from, to);
      }
    }
    return;
  }
  for (Offsets at : pixels) {
    int64_t left = channels;
    for (; left >= kLanes<T>; left -= kLanes<T>, at.first += kLanes<T>, at.second += kLanes<T>) {
      PoolVector<T, kOp, true>(x, taps, at, kLanes<T>, from, to);
    }
    if (left > 0) PoolVector<T, kOp, false>(x, taps, at, left, from, to);
  }
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
