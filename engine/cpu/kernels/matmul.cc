#include "engine/cpu/kernels/matmul.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/matmul.cc"
#include "hwy/foreach_target.h"
// Comes after foreach_target.h.
#include "engine/cpu/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

// Three quarters of the registers hold sums. The rest hold a row of B and an element of A.
constexpr int kRegisters = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 32 : 16;
constexpr int kStripRows = 6;
constexpr int kPanelVectors = kRegisters / 8;

template <typename T>
constexpr int64_t kPanelColumns = kPanelVectors * kLanes<T>;

template <typename T>
void Pack(Matrix b, int64_t depth, int64_t columns, std::byte* panels) {
  const Tag<T> d;
  constexpr int64_t kWidth = kPanelColumns<T>;
  const T* const from = reinterpret_cast<const T*>(b.data);
  T* const to = reinterpret_cast<T*>(panels);
  const int64_t whole = columns / kWidth * kWidth;
  if (whole < columns) {
    for (int64_t i = 0; i < depth * kWidth; i += kLanes<T>)
      hn::Store(hn::Zero(d), d, to + whole * depth + i);
  }
  if (b.column_stride != 1) {
    for (int64_t j = 0; j < columns; j += kWidth) {
      TransposeBlock(from + j * b.column_stride, b.column_stride, std::min(kWidth, columns - j),
                     depth, to + j * depth, kWidth);
    }
    return;
  }
  // A few rows at a time, so that both the reads and the writes run on for several cache lines.
  constexpr int64_t kRows = 4;
  for (int64_t first = 0; first < depth; first += kRows) {
    const int64_t end = std::min(first + kRows, depth);
    for (int64_t j = 0; j < whole; j += kWidth) {
      for (int64_t k = first; k < end; ++k) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < kWidth; i += kLanes<T>) {
          hn::Store(hn::LoadU(d, from + k * b.row_stride + j + i), d,
                    to + j * depth + k * kWidth + i);
        }
      }
    }
  }
  for (int64_t j = whole; j < columns; j += kLanes<T>) {
    for (int64_t k = 0; k < depth; ++k) {
      hn::Store(LoadFirst(from + k * b.row_stride + j, std::min(kLanes<T>, columns - j)), d,
                to + whole * depth + k * kWidth + (j - whole));
    }
  }
}

template <typename T>
struct Strip {
  const T* a;
  int64_t a_row_stride;
  int64_t a_column_stride;
  const T* b;
  int64_t b_row_stride;
  int64_t b_panel_stride;
  T* sums;
  int64_t sum_stride;
  int64_t vectors;
  int64_t depth;
  bool accumulate;
};

// kRows x kVectors sums, from vector `first` of the strip on. Each sum adds its terms in order, so
// a result does not depend on the tile that it falls in.
template <typename T, int kRows, int kVectors>
HWY_INLINE void MultiplyTile(const Strip<T>& strip, int64_t first) {
  const Tag<T> d;
  const auto offset_in_b = [&](uint64_t vector) {
    return vector / kPanelVectors * strip.b_panel_stride + vector % kPanelVectors * kLanes<T>;
  };
  Vector<T> sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);

  const T* a = strip.a;
  const T* b = strip.b + offset_in_b(first);
#pragma GCC unroll 2
  for (int64_t k = strip.depth; k > 0; --k, a += strip.a_column_stride, b += strip.b_row_stride) {
    // The inner loop goes over the shorter side, whose operands stay in registers.
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = kVectors <= kRows ? i / kVectors : i % kRows;
      const int vector = kVectors <= kRows ? i % kVectors : i / kRows;
      sums[row][vector] = hn::MulAdd(hn::Set(d, a[row * strip.a_row_stride]),
                                     hn::LoadU(d, b + offset_in_b(vector)), sums[row][vector]);
    }
  }

  T* const out = strip.sums + first * kLanes<T>;
  const int64_t stride = strip.sum_stride;
  const bool accumulate = strip.accumulate;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    T* const to = out + i / kVectors * stride + i % kVectors * kLanes<T>;
    const Vector<T> sum = sums[i / kVectors][i % kVectors];
    hn::Store(accumulate ? hn::Add(sum, hn::Load(d, to)) : sum, d, to);
  }
}

template <typename T, int kRows, int kVectors>
HWY_INLINE void MultiplyTiles(const Strip<T>& strip, int64_t first) {
  for (; first + kVectors <= strip.vectors; first += kVectors) {
    MultiplyTile<T, kRows, kVectors>(strip, first);
  }
  if constexpr (kVectors > 1) MultiplyTiles<T, kRows, kVectors / 2>(strip, first);
}

// A short strip takes several panels at once, to have enough sums in flight to hide their latency.
template <typename T, int kRows>
HWY_NOINLINE void MultiplyStrip(const Strip<T>& strip) {
  constexpr int kPanelsByRows[kStripRows] = {4, 2, 2, 1, 1, 1};
  constexpr int kPanels = kPanelsByRows[kRows - 1];
  MultiplyTiles<T, kRows, kPanels * kPanelVectors>(strip, 0);
}

template <typename T>
void Multiply(const Matrix& a, const Panels& b, const ProductExtent& extent, std::byte* sums,
              int64_t sum_stride) {
  constexpr void (*kByRows[kStripRows])(const Strip<T>&) = {
      MultiplyStrip<T, 1>, MultiplyStrip<T, 2>, MultiplyStrip<T, 3>,
      MultiplyStrip<T, 4>, MultiplyStrip<T, 5>, MultiplyStrip<T, 6>};
  Strip<T> strip{nullptr,
                 a.row_stride,
                 a.column_stride,
                 reinterpret_cast<const T*>(b.data),
                 b.row_stride,
                 b.panel_stride,
                 nullptr,
                 sum_stride,
                 (extent.columns + kLanes<T> - 1) / kLanes<T>,
                 extent.depth,
                 extent.accumulate};
  for (int64_t row = 0; row < extent.rows; row += kStripRows) {
    strip.a = reinterpret_cast<const T*>(a.data) + row * a.row_stride;
    strip.sums = reinterpret_cast<T*>(sums) + row * sum_stride;
    kByRows[std::min<int64_t>(kStripRows, extent.rows - row) - 1](strip);
  }
}

template <typename T>
constexpr MatMulKernels kKernels{kStripRows, kPanelColumns<T>, kLanes<T>, Pack<T>, Multiply<T>};

const MatMulKernels* MatMulKernelsOf(DType dtype) {
  return dtype == DType::kFloat32 ? &kKernels<float> : &kKernels<double>;
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(MatMulKernelsOf);

const MatMulKernels& FindMatMulKernels(DType dtype) {
  return *HWY_DYNAMIC_DISPATCH(MatMulKernelsOf)(dtype);
}

}  // namespace gradwire::cpu
#endif
