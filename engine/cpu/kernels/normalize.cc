// The statistics of a row take two passes. The first finds a rough mean. The second sums what is
// left around it, which corrects that mean and leaves the variance nothing to cancel.

#include "engine/cpu/kernels/normalize.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/normalize.cc"
#include "hwy/foreach_target.h"
// Comes after foreach_target.h.
#include "engine/cpu/kernels/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

// With c = x - shift.
struct Means {
  double c = 0;
  double cc = 0;
  double t = 0;
  double ct = 0;
};

template <typename T, bool kTangent>
HWY_INLINE Means MeansAround(T shift, const T* x, const T* t, int64_t length) {
  const Tag<T> d;
  constexpr int64_t kPiece = 4 * kMaxTermsInTurn * kLanes<T>;  // Pieces add up in float64.
  Means sums;
  for (int64_t i = 0; i < length;) {
    Vector<T> of_c = hn::Zero(d);
    Vector<T> of_cc = of_c;
    Vector<T> of_t = of_c;
    Vector<T> of_ct = of_c;
    const auto add = [&](Vector<T> xs, Vector<T> ts) HWY_ATTR {
      const Vector<T> c = hn::Sub(xs, hn::Set(d, shift));
      of_c = hn::Add(of_c, c);
      of_cc = hn::MulAdd(c, c, of_cc);
      of_t = hn::Add(of_t, ts);
      of_ct = hn::MulAdd(c, ts, of_ct);
    };
    const int64_t end = std::min(length, i + kPiece);
    for (; i + kLanes<T> <= end; i += kLanes<T>) add(hn::LoadU(d, x + i), hn::LoadU(d, t + i));
    if (i < end) add(LoadFirstOr(shift, x + i, end - i), LoadFirst(t + i, end - i));
    i = end;
    sums.c += SumOf<T>::Finish(of_c);
    sums.cc += SumOf<T>::Finish(of_cc);
    if constexpr (kTangent) {
      sums.t += SumOf<T>::Finish(of_t);
      sums.ct += SumOf<T>::Finish(of_ct);
    }
  }
  const auto count = static_cast<double>(length);
  return {sums.c / count, sums.cc / count, sums.t / count, sums.ct / count};
}

// With c = x - shift - correction, the result is c * scale, and its tangent is
// (t - mean_t - c * slope) * scale.
template <typename T>
struct Coefficients {
  T shift;
  T correction;
  T scale;
  T mean_t;
  T slope;
};

template <typename T, bool kTangent>
HWY_INLINE Coefficients<T> CoefficientsOf(const NormalizedRows& in, T shift, const T* x,
                                          const T* t) {
  Means means = MeansAround<T, kTangent>(shift, x, t, in.length);
  if (!in.centred) means.c = means.t = 0;
  const double variance = std::max(means.cc - means.c * means.c, 0.0) + in.epsilon;
  return {shift, static_cast<T>(means.c), static_cast<T>(1 / std::sqrt(variance)),
          static_cast<T>(means.t), static_cast<T>((means.ct - means.c * means.t) / variance)};
}

template <typename T, bool kTangent>
HWY_INLINE void WriteRow(const Coefficients<T> k, const T* x, const T* t, int64_t length, T* out) {
  const Tag<T> d;
  // As everywhere, a tangent of zero stays zero whatever it meets.
  if (kTangent && !std::isfinite(k.slope) &&
      std::all_of(t, t + length, [](T each) { return each == 0; })) {
    std::fill_n(out, length, T{0});
    return;
  }
  const auto result = [&](Vector<T> xs, Vector<T> ts) HWY_ATTR {
    const Vector<T> c = hn::Sub(hn::Sub(xs, hn::Set(d, k.shift)), hn::Set(d, k.correction));
    return hn::Mul(
        kTangent ? hn::NegMulAdd(c, hn::Set(d, k.slope), hn::Sub(ts, hn::Set(d, k.mean_t))) : c,
        hn::Set(d, k.scale));
  };
  int64_t i = 0;
  for (; i + kLanes<T> <= length; i += kLanes<T>) {
    hn::StoreU(result(hn::LoadU(d, x + i), hn::LoadU(d, t + i)), d, out + i);
  }
  if (const int64_t rest = length - i; rest > 0) {
    StoreFirst<T>(result(LoadFirst(x + i, rest), LoadFirst(t + i, rest)), out + i, rest);
  }
}

// A few rows go through each pass together, as the passes over one each wait for the last.
template <typename T, bool kTangent>
HWY_NOINLINE void NormalizeRows(const NormalizedRows& in, T* out) {
  constexpr int64_t kMaxRows = 8;
  constexpr int64_t kCachedElements = 4096;
  const int64_t length = in.length;
  const int64_t step = std::clamp(kCachedElements / length, int64_t{1}, kMaxRows);
  for (int64_t first = 0; first < in.rows; first += step) {
    const int64_t rows = std::min(step, in.rows - first);
    const T* const x = reinterpret_cast<const T*>(in.x) + first * length;
    const T* const t = kTangent ? reinterpret_cast<const T*>(in.t) + first * length : x;
    std::array<Coefficients<T>, kMaxRows> k;
    for (int64_t i = 0; i < rows; ++i) {
      const T sum = in.centred ? SumOf<T>::Finish(ReduceRow<SumOf<T>>(x + i * length, length)) : 0;
      k[i].shift = sum / static_cast<T>(length);
    }
    for (int64_t i = 0; i < rows; ++i) {
      k[i] = CoefficientsOf<T, kTangent>(in, k[i].shift, x + i * length, t + i * length);
    }
    for (int64_t i = 0; i < rows; ++i) {
      WriteRow<T, kTangent>(k[i], x + i * length, t + i * length, length,
                            out + (first + i) * length);
    }
  }
}

template <typename T>
void Normalize(const NormalizedRows& in, std::byte* result) {
  (in.t != nullptr ? NormalizeRows<T, true>
                   : NormalizeRows<T, false>)(in, reinterpret_cast<T*>(result));
}

NormalizeKernel NormalizeKernelOf(DType dtype) {
  return dtype == DType::kFloat32 ? Normalize<float> : Normalize<double>;
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(NormalizeKernelOf);

NormalizeKernel FindNormalizeKernel(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(NormalizeKernelOf)(dtype);
}

}  // namespace gradwire::cpu
#endif
