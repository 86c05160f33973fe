#include "engine/cpu/kernels/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/winograd.cc"
#include "hwy/foreach_target.h"
// Comes after foreach_target.h.
#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

using V = Vector<float>;

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. With these near-reciprocals, whose
// powers are exact, the error is a fraction of that with the usual 1 and 2.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;

HWY_INLINE V Times(float factor, V x) { return hn::Mul(hn::Set(Tag<float>(), factor), x); }
HWY_INLINE V Plus(V sum, float factor, V x) {
  return hn::MulAdd(hn::Set(Tag<float>(), factor), x, sum);
}

// The polynomial of the taps at each point.
HWY_INLINE void Weights(const V* g, V* to) {
  const auto at_pair = [&](float point, V* pair) HWY_ATTR {
    const V even = Plus(g[0], point * point, g[2]);
    pair[0] = Plus(even, point, g[1]);
    pair[1] = Plus(even, -point, g[1]);
  };
  to[0] = g[0];
  at_pair(kA, to + 1);
  at_pair(kB, to + 3);
  to[5] = g[2];
}

// For each point, the coefficients are those of the polynomial that is 0 at the other finite ones.
HWY_INLINE void Patch(const V* d, V* to) {
  const auto at_pair = [&](float point, float other_squared, V* pair) HWY_ATTR {
    const V even = Plus(d[4], -other_squared, d[2]);
    const V odd = Plus(d[3], -other_squared, d[1]);
    pair[0] = Plus(even, point, odd);
    pair[1] = Plus(even, -point, odd);
  };
  to[0] = Plus(Plus(d[4], -(kA2 + kB2), d[2]), kA2 * kB2, d[0]);
  at_pair(kA, kB2, to + 1);
  at_pair(kB, kA2, to + 3);
  to[5] = Plus(Plus(d[5], -(kA2 + kB2), d[3]), kA2 * kB2, d[1]);
}

// One over the product of a point's distances to the others.
constexpr float kShareOf0 = 1 / (kA2 * kB2);
constexpr float kShareOfA = 1 / (2 * kA2 * (kA2 - kB2));
constexpr float kShareOfB = 1 / (2 * kB2 * (kB2 - kA2));

// Output i weighs each point by its share and its ith power.
HWY_INLINE void Sums(const V* m, V* to) {
  const V even_a = Times(kShareOfA, hn::Add(m[1], m[2]));
  const V odd_a = Times(kShareOfA * kA, hn::Sub(m[1], m[2]));
  const V even_b = Times(kShareOfB, hn::Add(m[3], m[4]));
  const V odd_b = Times(kShareOfB * kB, hn::Sub(m[3], m[4]));
  to[0] = Plus(hn::Add(even_a, even_b), kShareOf0, m[0]);
  to[1] = hn::Add(odd_a, odd_b);
  to[2] = Plus(Times(kA2, even_a), kB2, even_b);
  to[3] = Plus(Plus(m[5], kA2, odd_a), kB2, odd_b);
}

HWY_INLINE void SumsAdjoint(const V* y, V* to) {
  const auto at_pair = [&](float point, float share, V* pair) HWY_ATTR {
    const V even = Times(share, Plus(y[0], point * point, y[2]));
    const V odd = Plus(y[1], point * point, y[3]);
    pair[0] = Plus(even, share * point, odd);
    pair[1] = Plus(even, -share * point, odd);
  };
  to[0] = Times(kShareOf0, y[0]);
  at_pair(kA, kShareOfA, to + 1);
  at_pair(kB, kShareOfB, to + 3);
  to[5] = y[3];
}

HWY_INLINE void WeightsAdjoint(const V* m, V* to) {
  const V even_a = hn::Add(m[1], m[2]);
  const V even_b = hn::Add(m[3], m[4]);
  to[0] = hn::Add(hn::Add(m[0], even_a), even_b);
  to[1] = Plus(Times(kA, hn::Sub(m[1], m[2])), kB, hn::Sub(m[3], m[4]));
  to[2] = Plus(Plus(m[5], kA2, even_a), kB2, even_b);
}

// The sizes of the terms that WeightsAdjoint adds up.
HWY_INLINE void WeightsAdjointTerms(const V* m, V* to) {
  const V of_a = hn::Add(hn::Abs(m[1]), hn::Abs(m[2]));
  const V of_b = hn::Add(hn::Abs(m[3]), hn::Abs(m[4]));
  to[0] = hn::Add(hn::Add(hn::Abs(m[0]), of_a), of_b);
  to[1] = Plus(Times(kA, of_a), kB, of_b);
  to[2] = Plus(Plus(hn::Abs(m[5]), kA2, of_a), kB2, of_b);
}

// Applies a transform of kIn numbers to kOut down the columns of a square, and then along its rows.
// `from` and `to` give the address of a row and a column.
template <int kIn, int kOut, void (*kTransform)(const V*, V*), typename From, typename To>
HWY_INLINE void BothWays(int64_t count, const From& from, const To& to) {
  const Tag<float> d;
  for (int64_t lane = 0; lane < count; lane += kLanes<float>) {
    V half[kOut][kIn];
    V in[kIn];
    V out[kOut];
#pragma GCC unroll 6
    for (int column = 0; column < kIn; ++column) {
#pragma GCC unroll 6
      for (int row = 0; row < kIn; ++row) in[row] = hn::LoadU(d, from(row, column) + lane);
      kTransform(in, out);
#pragma GCC unroll 6
      for (int row = 0; row < kOut; ++row) half[row][column] = out[row];
    }
#pragma GCC unroll 6
    for (int row = 0; row < kOut; ++row) {
      kTransform(half[row], out);
#pragma GCC unroll 6
      for (int column = 0; column < kOut; ++column)
        hn::StoreU(out[column], d, to(row, column) + lane);
    }
  }
}

template <typename Float>
struct Grid {
  Float* operator()(int row, int column) const {
    return corner + row * row_stride + column * column_stride;
  }
  Float* corner;
  int64_t row_stride;
  int64_t column_stride;
};

void TransformWeights(const float* taps, int64_t tap_stride, int64_t count, float* points,
                      int64_t point_stride) {
  BothWays<kWinogradTaps, kWinogradPatch, Weights>(
      count, Grid<const float>{taps, kWinogradTaps * tap_stride, tap_stride},
      Grid<float>{points, kWinogradPatch * point_stride, point_stride});
}

void TransformPatch(const float* const* pixels, int64_t count, float* points,
                    int64_t point_stride) {
  BothWays<kWinogradPatch, kWinogradPatch, Patch>(
      count, [=](int row, int column) { return pixels[row * kWinogradPatch + column]; },
      Grid<float>{points, kWinogradPatch * point_stride, point_stride});
}

void TransformSums(const float* points, int64_t count, float* pixels, int64_t line_stride) {
  BothWays<kWinogradPatch, kWinogradOutputs, Sums>(
      count, Grid<const float>{points, kWinogradPatch * count, count},
      Grid<float>{pixels, line_stride, count});
}

void TransformSquare(const float* const* pixels, int64_t count, float* points,
                     int64_t point_stride) {
  BothWays<kWinogradOutputs, kWinogradPatch, SumsAdjoint>(
      count, [=](int row, int column) { return pixels[row * kWinogradOutputs + column]; },
      Grid<float>{points, kWinogradPatch * point_stride, point_stride});
}

void TransformToTaps(const float* points, int64_t point_stride, int64_t count, float* taps) {
  BothWays<kWinogradPatch, kWinogradTaps, WeightsAdjoint>(
      count, Grid<const float>{points, kWinogradPatch * point_stride, point_stride},
      Grid<float>{taps, kWinogradTaps * count, count});
  // A tap that is all rounding error is most likely zero, and Adam would scale the error up.
  constexpr float kRounding = 0x1p-21F;
  constexpr int64_t kTaps = kWinogradTaps * kWinogradTaps;
  constexpr int64_t kWidth = kLanes<float>;
  const Tag<float> d;
  for (int64_t lane = 0; lane < count; lane += kWidth) {
    float terms[kTaps * kWidth];
    BothWays<kWinogradPatch, kWinogradTaps, WeightsAdjointTerms>(
        kWidth, Grid<const float>{points + lane, kWinogradPatch * point_stride, point_stride},
        Grid<float>{terms, kWinogradTaps * kWidth, kWidth});
    for (int64_t i = 0; i < kTaps; ++i) {
      float* const tap = taps + i * count + lane;
      const V error = Times(kRounding, hn::LoadU(d, terms + i * kWidth));
      const V sum = hn::LoadU(d, tap);
      hn::StoreU(hn::IfThenZeroElse(hn::Lt(hn::Abs(sum), error), sum), d, tap);
    }
  }
}

const WinogradKernels* WinogradKernelsOf() {
  static constexpr WinogradKernels kKernels{TransformWeights, TransformPatch, TransformSums,
                                            TransformSquare, TransformToTaps};
  return &kKernels;
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(WinogradKernelsOf);

const WinogradKernels& FindWinogradKernels() { return *HWY_DYNAMIC_DISPATCH(WinogradKernelsOf)(); }

}  // namespace gradwire::cpu
#endif
