// Rows go through each phase a batch at a time: the steps within one row each wait for the last,
// and short rows would leave both the pipeline and the lanes mostly empty.

#include "engine/cpu/kernels/softmax.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/softmax.cc"
#include "hwy/foreach_target.h"
// Comes after foreach_target.h.
#include "engine/cpu/kernels/math-inl.h"
#include "engine/cpu/kernels/reducers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBatchRows = 32;
constexpr int64_t kBatchElements = 2048;

// to[i] = function(from[i]). With `slack`, whole vectors may be read and written past the end.
template <typename T, typename Function>
HWY_INLINE void Map(const T* from, int64_t count, T* to, bool slack, const Function& function) {
  const Tag<T> d;
  const int64_t whole = slack ? count : count - kLanes<T> + 1;
  int64_t i = 0;
  for (; i < whole; i += kLanes<T>) hn::StoreU(function(hn::LoadU(d, from + i)), d, to + i);
  if (i < count) StoreFirst<T>(function(LoadFirst(from + i, count - i)), to + i, count - i);
}

// A batch of rows, or a piece of one long row.
template <typename T>
struct Batch {
  using Many = Pack<T, 4>;

  HWY_ALIGN T largest[kBatchRows];
  HWY_ALIGN T sums[kBatchRows];  // Of the exponentials.
  HWY_ALIGN T exponentials[kBatchElements + Many::kSize];

  // Fills `exponentials` with exp(x - largest) and adds each row of them to its sum.
  HWY_INLINE void Exponentiate(const T* x, int64_t rows, int64_t length) {
    const Tag<T> d;
    Store(Many(0), exponentials + rows * length);
    for (int64_t row = 0; row < rows; ++row) {
      const Vector<T> shift = hn::Set(d, largest[row]);
      const bool slack = (row + 1) * length + kLanes<T> <= rows * length;
      Map(x + row * length, length, exponentials + row * length, slack,
          [&](Vector<T> v) HWY_ATTR { return hn::Sub(v, shift); });
    }
    for (int64_t i = 0; i < rows * length; i += Many::kSize) {
      Store(Exp(Many::Load(exponentials + i)), exponentials + i);
    }
    for (int64_t row = 0; row < rows; ++row) {
      sums[row] += SumOf<T>::Finish(ReduceRow<SumOf<T>>(exponentials + row * length, length));
    }
  }
};

template <typename T, Op kOp>
HWY_INLINE void RunBatch(const T* x, const int64_t* labels, int64_t rows, int64_t classes, T* out) {
  const Tag<T> d;
  constexpr bool kProbabilities = kOp == Op::kSoftmax || kOp == Op::kCrossEntropySlope;
  const bool long_row = classes > kBatchElements;
  Batch<T> batch;
  std::ranges::fill(batch.sums, T{0});
  for (int64_t row = 0; row < rows; ++row) {
    using Largest = ExtremeOf<T, true>;
    batch.largest[row] = Largest::Finish(ReduceRow<Largest>(x + row * classes, classes));
  }
  for (int64_t first = 0; first < classes; first += kBatchElements) {
    const int64_t length = std::min(kBatchElements, classes - first);
    batch.Exponentiate(x + first, rows, length);
    if (kProbabilities && long_row) std::copy_n(batch.exponentials, length, out + first);
  }
  Map(batch.sums, rows, batch.sums, true, [&](Vector<T> sum) HWY_ATTR {
    return kProbabilities ? hn::Div(hn::Set(d, 1), sum) : Log<T>(sum);
  });

  for (int64_t row = 0; row < rows; ++row) {
    const int64_t start = row * classes;
    const bool slack = start + classes + kLanes<T> <= rows * classes;
    const Vector<T> of_sum = hn::Set(d, batch.sums[row]);
    if constexpr (kOp == Op::kCrossEntropy) {
      out[row] = (batch.largest[row] - x[start + labels[row]]) + batch.sums[row];
    } else if constexpr (kOp == Op::kLogSoftmax) {
      const Vector<T> shift = hn::Set(d, batch.largest[row]);
      Map(x + start, classes, out + start, slack,
          [&](Vector<T> v) HWY_ATTR { return hn::Sub(hn::Sub(v, shift), of_sum); });
    } else {
      Map(long_row ? out : batch.exponentials + start, classes, out + start, slack,
          [&](Vector<T> v) HWY_ATTR { return hn::Mul(v, of_sum); });
    }
  }
  if constexpr (kOp == Op::kCrossEntropySlope) {
    for (int64_t row = 0; row < rows; ++row) out[row * classes + labels[row]] -= 1;
  }
}

template <typename T, Op kOp>
void RunRows(const std::byte* logits, const int64_t* labels, int64_t rows, int64_t classes,
             std::byte* result) {
  const int64_t batch_rows = std::clamp(kBatchElements / classes, int64_t{1}, kBatchRows);
  const int64_t result_stride = kOp == Op::kCrossEntropy ? 1 : classes;
  for (int64_t row = 0; row < rows; row += batch_rows) {
    RunBatch<T, kOp>(reinterpret_cast<const T*>(logits) + row * classes,
                     labels != nullptr ? labels + row : nullptr, std::min(batch_rows, rows - row),
                     classes, reinterpret_cast<T*>(result) + row * result_stride);
  }
}

template <typename T>
SoftmaxKernel KernelOf(Op op) {
  if (op == Op::kSoftmax) return RunRows<T, Op::kSoftmax>;
  if (op == Op::kLogSoftmax) return RunRows<T, Op::kLogSoftmax>;
  return op == Op::kCrossEntropy ? RunRows<T, Op::kCrossEntropy>
                                 : RunRows<T, Op::kCrossEntropySlope>;
}

SoftmaxKernel SoftmaxKernelOf(Op op, DType dtype) {
  return dtype == DType::kFloat32 ? KernelOf<float>(op) : KernelOf<double>(op);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(SoftmaxKernelOf);

SoftmaxKernel FindSoftmaxKernel(Op op, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(SoftmaxKernelOf)(op, dtype);
}

}  // namespace gradwire::cpu
#endif
