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

// The last panel, which the columns need not fill.
template <typename T>
void PackPartialPanel(const T* from, const Matrix& b, int64_t depth, int64_t columns, T* to,
                      int64_t width) {
  const Tag<T> d;
  if (b.column_stride != 1) {
    const int64_t last_vector = (columns - 1) & -kLanes<T>;
    for (int64_t k = 0; k < depth; ++k) hn::Store(hn::Zero(d), d, to + k * width + last_vector);
    return TransposeBlock(from, b.column_stride, columns, depth, to, width);
  }
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t j = 0; j < columns; j += kLanes<T>) {
      hn::Store(LoadFirst(from + k * b.row_stride + j, std::min(kLanes<T>, columns - j)), d,
                to + k * width + j);
    }
  }
}

template <typename T>
Panels Pack(Matrix b, int64_t depth, int64_t columns, int64_t width, std::byte* panels) {
  const Tag<T> d;
  constexpr int64_t kWidth = kPanelColumns<T>;
  const T* const from = reinterpret_cast<const T*>(b.data);
  T* const to = reinterpret_cast<T*>(panels);
  const int64_t whole = columns / kWidth * kWidth;
  for (int64_t j = 0; j < whole && b.column_stride != 1; j += kWidth) {
    TransposeBlock(from + j * b.column_stride, b.column_stride, kWidth, depth, to + j * depth,
                   kWidth);
  }
  // A few rows at a time, so that both the reads and the writes run on for several cache lines.
  constexpr int64_t kRows = 4;
  for (int64_t first = 0; first < depth && b.column_stride == 1; first += kRows) {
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
  if (whole < columns) {
    PackPartialPanel(from + whole * b.column_stride, b, depth, columns - whole, to + whole * depth,
                     width);
  }
  return {panels, width, width * depth};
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
  const std::byte* const* prefetch;  // The next, which tiles move on.
  const std::byte* const* prefetch_end;
};

// kRows x kVectors sums, from vector `first` of the strip on. Each sum adds its terms in order, so
// a result does not depend on the tile that it falls in.
template <typename T, int kRows, int kVectors>
HWY_INLINE void MultiplyTile(Strip<T>& strip, int64_t first) {
  const Tag<T> d;
  const auto offset_in_b = [&](uint64_t vector) {
    return vector / kPanelVectors * strip.b_panel_stride + vector % kPanelVectors * kLanes<T>;
  };
  Vector<T> sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);

  const T* a = strip.a;
  const T* b = strip.b + offset_in_b(first);
  const int64_t a_row_stride = strip.a_row_stride;
  const auto add_term = [&]() HWY_ATTR __attribute__((always_inline)) {
  // The inner loop goes over the shorter side, whose operands stay in registers.
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = kVectors <= kRows ? i / kVectors : i % kRows;
      const int vector = kVectors <= kRows ? i % kVectors : i / kRows;
      sums[row][vector] = hn::MulAdd(hn::Set(d, a[row * a_row_stride]),
                                     hn::LoadU(d, b + offset_in_b(vector)), sums[row][vector]);
    }
    a += strip.a_column_stride;
    b += strip.b_row_stride;
  };
  int64_t left = strip.depth;
  // Only the whole tile has arithmetic enough to hide loads from memory behind.
  if constexpr (kRows == kStripRows && kVectors == kPanelVectors) {
    constexpr int64_t kTermsPerPrefetch = 4;
    const std::byte* const* next = strip.prefetch;
    const int64_t count = std::min(strip.prefetch_end - next, left / kTermsPerPrefetch);
    left -= count * kTermsPerPrefetch;
    for (const auto* const end = strip.prefetch += count; next != end; ++next) {
      __builtin_prefetch(*next, 0, 2);
      __builtin_prefetch(*next + kPrefetchBytes / 2, 0, 2);
      // Unrolled further, its sums would spill.
#pragma GCC unroll 2
      for (int64_t k = 0; k < kTermsPerPrefetch; ++k) add_term();
    }
  }
#pragma GCC unroll 2
  for (; left > 0; --left) add_term();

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
HWY_INLINE void MultiplyTiles(Strip<T>& strip, int64_t first) {
  for (; first + kVectors <= strip.vectors; first += kVectors) {
    MultiplyTile<T, kRows, kVectors>(strip, first);
  }
  if constexpr (kVectors > 1) MultiplyTiles<T, kRows, kVectors / 2>(strip, first);
}

// A short strip takes several panels at once, to have enough sums in flight to hide their latency.
template <typename T, int kRows>
HWY_NOINLINE void MultiplyStrip(Strip<T>& strip) {
  constexpr int kPanelsByRows[kStripRows] = {4, 2, 2, 1, 1, 1};
  constexpr int kPanels = kPanelsByRows[kRows - 1];
  MultiplyTiles<T, kRows, kPanels * kPanelVectors>(strip, 0);
}

template <typename T>
void Multiply(const Matrix& a, const Panels& b, const ProductExtent& extent, std::byte* sums,
              int64_t sum_stride) {
  constexpr void (*kByRows[kStripRows])(Strip<T>&) = {MultiplyStrip<T, 1>, MultiplyStrip<T, 2>,
                                                      MultiplyStrip<T, 3>, MultiplyStrip<T, 4>,
                                                      MultiplyStrip<T, 5>, MultiplyStrip<T, 6>};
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
                 extent.accumulate,
                 extent.prefetch,
                 extent.prefetch + extent.prefetch_count};
  for (int64_t row = 0; row < extent.rows; row += kStripRows) {
    strip.a = reinterpret_cast<const T*>(a.data) + row * a.row_stride;
    strip.sums = reinterpret_cast<T*>(sums) + row * sum_stride;
    kByRows[std::min<int64_t>(kStripRows, extent.rows - row) - 1](strip);
  }
}

template <typename T, int kRows>
void DotRows(const T* vector, const T* rows, int64_t row_stride, int64_t depth, T* out,
             int64_t out_stride) {
  const Tag<T> d;
  Vector<T> sums[kRows];
  const auto add_terms = [&](int64_t k, const auto& load) HWY_ATTR {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      sums[i] = hn::MulAdd(load(vector + k), load(rows + i * row_stride + k), sums[i]);
    }
  };
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) sums[i] = hn::Zero(d);
  int64_t k = 0;
  for (; k + kLanes<T> <= depth; k += kLanes<T>) {
    add_terms(k, [&](const T* from) HWY_ATTR { return hn::LoadU(d, from); });
  }
  if (k < depth) add_terms(k, [&](const T* from) HWY_ATTR { return LoadFirst(from, depth - k); });
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) out[i * out_stride] = hn::GetLane(hn::SumOfLanes(d, sums[i]));
}

template <typename T>
void Dots(const std::byte* vector, const Matrix& matrix, int64_t count, int64_t depth,
          std::byte* sums, int64_t sum_stride) {
  constexpr int kRows = 8;  // Sums enough to hide their latency.
  for (int64_t i = 0; i < count;) {
    const bool many = i + kRows <= count;
    (many ? DotRows<T, kRows>
          : DotRows<T, 1>)(reinterpret_cast<const T*>(vector),
                           reinterpret_cast<const T*>(matrix.data) + i * matrix.row_stride,
                           matrix.row_stride, depth, reinterpret_cast<T*>(sums) + i * sum_stride,
                           sum_stride);
    i += many ? kRows : 1;
  }
}

template <typename T>
constexpr MatMulKernels kKernels{kStripRows, kPanelColumns<T>, kLanes<T>,
                                 Pack<T>,    Multiply<T>,      Dots<T>};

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
