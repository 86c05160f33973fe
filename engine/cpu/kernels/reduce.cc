#include "engine/cpu/kernels/reduce.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/reduce.cc"
#include "hwy/foreach_target.h"
// Comes after foreach_target.h.
#include "engine/cpu/kernels/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

// Reduces `length` rows into `to`, which is aligned and padded to whole vectors.
template <typename Reducer, typename T = Reducer::T>
void ReduceColumns(const T* from, int64_t length, int64_t width, int64_t stride, T* to) {
  const Tag<T> d;
  if (length > 2 * kMaxTermsInTurn) {
    HWY_ALIGN T rest[kMaxReduceWidth];
    const int64_t half = length / 2;
    ReduceColumns<Reducer>(from, half, width, stride, to);
    ReduceColumns<Reducer>(from + half * stride, length - half, width, stride, rest);
    for (int64_t j = 0; j < width; j += kLanes<T>) {
      hn::Store(Reducer::Combine(hn::Load(d, to + j), hn::Load(d, rest + j)), d, to + j);
    }
    return;
  }
  const auto reduce = [&](int64_t j, const auto& load) HWY_ATTR {
    Vector<T> result = length % 2 != 0 ? load(from + j) : hn::Set(d, Reducer::kIdentity);
    for (int64_t i = length % 2; i < length; i += 2) {
      const T* const upper = from + i * stride + j;
      result = Reducer::Combine(result, Reducer::Combine(load(upper), load(upper + stride)));
    }
    hn::Store(result, d, to + j);
  };
  int64_t j = 0;
  for (; j + kLanes<T> <= width; j += kLanes<T>) {
    reduce(j, [&](const T* at) HWY_ATTR { return hn::LoadU(d, at); });
  }
  if (j < width) reduce(j, [&](const T* at) HWY_ATTR { return LoadFirst(at, width - j); });
}

template <typename Reducer, typename T = Reducer::T>
void Reduce(const T* from, int64_t length, int64_t width, int64_t stride, T* to) {
  if (stride == 1) {
    *to = Reducer::Finish(ReduceRow<Reducer>(from, length));
    return;
  }
  HWY_ALIGN T padded[kMaxReduceWidth];
  ReduceColumns<Reducer>(from, length, width, stride, padded);
  std::copy_n(padded, width, to);
}

// Finds the maximum with vectors, and then the first element that equals it.
template <typename T>
void ArgMax(const T* from, int64_t length, int64_t width, int64_t stride, int64_t* to) {
  T largest[kMaxReduceWidth];
  Reduce<ExtremeOf<T, true>>(from, length, width, stride, largest);
  const auto matches = [&](T x, int64_t j) { return x == largest[j] || std::isnan(x); };
  if (stride == 1) {
    const Tag<T> d;
    int64_t i = 0;
    for (; i + kLanes<T> <= length; i += kLanes<T>) {
      const Vector<T> x = hn::LoadU(d, from + i);
      if (!hn::AllTrue(d, hn::AndNot(hn::Eq(x, hn::Set(d, largest[0])), hn::Eq(x, x)))) break;
    }
    while (!matches(from[i], 0)) ++i;
    *to = i;
    return;
  }
  for (int64_t i = length; i-- > 0;) {
    for (int64_t j = 0; j < width; ++j) to[j] = matches(from[i * stride + j], j) ? i : to[j];
  }
}

template <typename T, typename Result, void (*kPlane)(const T*, int64_t, int64_t, int64_t, Result*)>
void EachPlane(const std::byte* from, const ReduceExtent& extent, std::byte* to) {
  const auto [outer, length, width, stride] = extent;
  for (int64_t i = 0; i < outer; ++i) {
    kPlane(reinterpret_cast<const T*>(from) + i * length * stride, length, width, stride,
           reinterpret_cast<Result*>(to) + i * stride);
  }
}

template <typename T>
ReduceKernel KernelOf(Op op) {
  // Unsigned sums wrap as signed ones should.
  using Summed = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (op == Op::kReduceSum) return EachPlane<Summed, Summed, Reduce<SumOf<Summed>>>;
  if (op == Op::kReduceMax) return EachPlane<T, T, Reduce<ExtremeOf<T, true>>>;
  if (op == Op::kReduceMin) return EachPlane<T, T, Reduce<ExtremeOf<T, false>>>;
  return EachPlane<T, int64_t, ArgMax<T>>;
}

ReduceKernel ReduceKernelOf(Op op, DType dtype) {
  if (dtype == DType::kFloat32) return KernelOf<float>(op);
  if (dtype == DType::kFloat64) return KernelOf<double>(op);
  return dtype == DType::kInt64 ? KernelOf<int64_t>(op) : KernelOf<uint64_t>(op);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(ReduceKernelOf);

ReduceKernel FindReduceKernel(Op op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ReduceKernelOf)(op, dtype);
}

}  // namespace gradwire::cpu
#endif
