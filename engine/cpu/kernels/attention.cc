#include "engine/cpu/kernels/attention.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/attention.cc"
#include "hwy/foreach_target.h"
// Comes after foreach_target.h.
#include "engine/cpu/kernels/math-inl.h"
#include "engine/cpu/kernels/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
using One = Pack<T, 1>;

// e^x for x <= 0. The largest weight is 1, so one near the subnormal numbers may as well be 0.
template <AnyPack P>
HWY_INLINE P Weight(P x) {
  return ZeroWhere(x < -kExpRange<P>, ExpParts<P>(AtLeast(x, -kExpRange<P>)).value());
}

// Scales a row and adds its bias, and returns its largest element in every lane. That may miss a
// NaN, which then shows in the total.
template <typename T>
HWY_INLINE One<T> FinishScores(T* row, int64_t keys, One<T> scale, const T* bias) {
  using P = One<T>;
  const Tag<T> d;
  P largest = P(-P::kLargest);  // Finite, so that a hidden key weighs 0 even in a hidden block.
  const auto keep = [&](int64_t i, P score) HWY_ATTR {
    Store(score, row + i);
    largest = AtLeast(largest, score);
  };
  int64_t i = 0;
  for (; i + kLanes<T> <= keys; i += kLanes<T>) {
    const P score = P::Load(row + i) * scale;
    keep(i, bias != nullptr ? score + P::Load(bias + i) : score);
  }
  if (i < keys) {
    const P score =
        P::Load(row + i) * scale + (bias != nullptr ? P(LoadFirst(bias + i, keys - i)) : P(0));
    keep(i, Where({hn::FirstN(d, keys - i)}, score, -P::kInfinity));
  }
  return P(hn::MaxOfLanes(d, largest.parts[0]));
}

// Returns a vector whose lanes add up to the sum of the weights.
template <typename T>
HWY_INLINE One<T> ToWeights(T* row, int64_t keys, One<T> largest) {
  using Two = Pack<T, 2>;
  const Two shift(largest.parts[0], largest.parts[0]);
  Two totals = 0;
  int64_t i = 0;
  for (; i + kLanes<T> < keys; i += Two::kSize) {
    const Two weights = Weight(Two::Load(row + i) - shift);
    Store(weights, row + i);
    totals = totals + weights;
  }
  const One<T> total(hn::Add(totals.parts[0], totals.parts[1]));
  if (i >= keys) return total;
  const One<T> weights = Weight(One<T>::Load(row + i) - largest);
  Store(weights, row + i);
  return total + weights;
}

template <typename T>
void Weigh(const ScoreBlock& block, const RunningSoftmax& running, bool first) {
  using P = One<T>;
  const ScoreBlock scores = block;  // A copy, which no store can change.
  T* const data = reinterpret_cast<T*>(scores.data);
  const T* const bias = reinterpret_cast<const T*>(scores.bias);
  T* const largest = reinterpret_cast<T*>(running.largest);
  T* const totals = reinterpret_cast<T*>(running.totals);
  for (int64_t row = 0; row < scores.rows; ++row) {
    const int64_t own = row * kLanes<T>;
    P now = FinishScores<T>(data + row * scores.stride, scores.keys, scores.scale,
                            bias != nullptr ? bias + row * scores.bias_stride : nullptr);
    if (!first) {
      const P before = P::Load(largest + own);
      now = AtLeast(now, before);
      const P factor = Weight(before - now);
      Store(P::Load(totals + own) * factor, totals + own);
      T* const sums = reinterpret_cast<T*>(running.sums) + row * running.sum_stride;
      for (int64_t i = 0; i < running.sum_stride; i += kLanes<T>)
        Store(P::Load(sums + i) * factor, sums + i);
    }
    Store(now, largest + own);
  }
  for (int64_t row = 0; row < scores.rows; ++row) {
    const int64_t own = row * kLanes<T>;
    const P total = ToWeights<T>(data + row * scores.stride, scores.keys, P::Load(largest + own));
    Store(first ? total : total + P::Load(totals + own), totals + own);
  }
}

template <typename T>
void Finish(const RunningSoftmax& running, int64_t rows, int64_t columns, bool zeroes_nan,
            std::byte* result, int64_t result_stride) {
  const Tag<T> d;
  for (int64_t row = 0; row < rows; ++row) {
    const T total =
        SumOf<T>::Finish(hn::Load(d, reinterpret_cast<const T*>(running.totals) + row * kLanes<T>));
    const T* const sums = reinterpret_cast<const T*>(running.sums) + row * running.sum_stride;
    T* const out = reinterpret_cast<T*>(result) + row * result_stride;
    if (zeroes_nan && !(total > 0)) {
      std::fill_n(out, columns, T{0});
      continue;
    }
    const Vector<T> inverse = hn::Set(d, 1 / total);
    for (int64_t i = 0; i < columns; i += kLanes<T>) {
      StoreFirst<T>(hn::Mul(hn::Load(d, sums + i), inverse), out + i,
                    std::min(kLanes<T>, columns - i));
    }
  }
}

template <typename T>
constexpr AttentionKernels kKernels{Weigh<T>, Finish<T>};

const AttentionKernels* AttentionKernelsOf(DType dtype) {
  return dtype == DType::kFloat32 ? &kKernels<float> : &kKernels<double>;
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(AttentionKernelsOf);

const AttentionKernels& FindAttentionKernels(DType dtype) {
  return *HWY_DYNAMIC_DISPATCH(AttentionKernelsOf)(dtype);
}

}  // namespace gradwire::cpu
#endif
