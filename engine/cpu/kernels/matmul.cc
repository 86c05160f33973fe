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

// Some strips of one height, each of which goes across all the panels.
template <typename T>
struct Strips {
  const Matrix& a;
  const Panels& b;
  const ProductExtent& extent;
  T* sums;
  int64_t sum_stride;
  const std::byte* const* prefetch;  // The next, which tiles move on.
};

// What a tile reads for its next term, and how far that moves for each term. All in bytes.
struct Cursor {
  const std::byte* a;
  const std::byte* b;
  int64_t a_row_stride;
  int64_t a_step;
  int64_t b_panel_stride;
  int64_t b_step;
};

template <typename T, int kRows, int kVectors>
HWY_INLINE void AddTerm(Cursor& at, Vector<T> (&sums)[kRows][kVectors]) {
  const Tag<T> d;
  // The inner loop goes over the shorter side, whose operands stay in registers.
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = kVectors <= kRows ? i / kVectors : i % kRows;
    const int vector = kVectors <= kRows ? i % kVectors : i / kRows;
    const T* const a = reinterpret_cast<const T*>(at.a + row * at.a_row_stride);
    const T* const b =
        reinterpret_cast<const T*>(at.b + vector / kPanelVectors * at.b_panel_stride);
    sums[row][vector] = hn::MulAdd(
        hn::Set(d, *a), hn::LoadU(d, b + vector % kPanelVectors * kLanes<T>), sums[row][vector]);
  }
  at.a += at.a_step;
  at.b += at.b_step;
}

// kRows x kVectors sums. Each adds its terms in order, so a result does not depend on the tile that
// it falls in.
template <typename T, int kRows, int kVectors, bool kPrefetches>
HWY_INLINE void MultiplyTile(Strips<T>& strips, Cursor at, T* out) {
  const Tag<T> d;
  Vector<T> sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
  const ProductExtent& extent = strips.extent;
  auto left = static_cast<uint64_t>(extent.depth);
  if constexpr (kPrefetches) {
    constexpr uint64_t kTermsPerPrefetch = 4;
    const std::byte* const* next = strips.prefetch;
    const uint64_t count = std::min<uint64_t>(extent.prefetch + extent.prefetch_count - next,
                                              left / kTermsPerPrefetch);
    left -= count * kTermsPerPrefetch;
    for (const auto* const end = strips.prefetch += count; next != end; ++next) {
      __builtin_prefetch(*next, 0, 2);
      __builtin_prefetch(*next + kPrefetchBytes / 2, 0, 2);
      // Unrolled further, its sums would spill.
#pragma GCC unroll 2
      for (uint64_t k = 0; k < kTermsPerPrefetch; ++k) AddTerm<T>(at, sums);
    }
  }
#pragma GCC unroll 2
  for (; left > 0; --left) AddTerm<T>(at, sums);
  const auto store = [&](const auto& total) HWY_ATTR __attribute__((always_inline)) {
    const int64_t stride = strips.sum_stride;
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      if (i > 0 && i % kVectors == 0) {
        out += stride;
        asm("" : "+r"(out));  // Or GCC works out every address ahead, and spills them.
      }
      T* const to = out + i % kVectors * kLanes<T>;
      hn::StoreU(total(sums[i / kVectors][i % kVectors], to), d, to);
    }
  };
  if (extent.accumulate) {
    store([&](Vector<T> sum, const T* old) HWY_ATTR { return hn::Add(sum, hn::LoadU(d, old)); });
  } else {
    store([](Vector<T> sum, const T* /*old*/) HWY_ATTR { return sum; });
  }
}

// The last `vectors` of a strip.
template <typename T, int kRows, int kVectors, bool kPrefetches>
HWY_INLINE void MultiplyTiles(Strips<T>& strips, Cursor at, T* out, int64_t vectors) {
  for (; vectors >= kVectors; vectors -= kVectors, out += kVectors * kLanes<T>) {
    MultiplyTile<T, kRows, kVectors, kPrefetches>(strips, at, out);
    at.b += kVectors < kPanelVectors ? kVectors * kLanes<T> * int64_t{sizeof(T)}
                                     : kVectors / kPanelVectors * at.b_panel_stride;
  }
  if constexpr (kVectors > 1)
    MultiplyTiles<T, kRows, kVectors / 2, false>(strips, at, out, vectors);
}

// A short strip takes several panels at once, to have enough sums in flight to hide their latency.
template <typename T, int kRows, bool kPrefetches = false>
HWY_NOINLINE void MultiplyStrip(Strips<T>& strips, int64_t row) {
  constexpr int kPanelsByRows[kStripRows] = {4, 2, 2, 1, 1, 1};
  constexpr int64_t kBytes = sizeof(T);
  const Matrix& a = strips.a;
  const Panels& b = strips.b;
  MultiplyTiles<T, kRows, kPanelsByRows[kRows - 1] * kPanelVectors, kPrefetches>(
      strips,
      {a.data + row * a.row_stride * kBytes, b.data, a.row_stride * kBytes,
       a.column_stride * kBytes, b.panel_stride * kBytes, b.row_stride * kBytes},
      strips.sums + row * strips.sum_stride, (strips.extent.columns + kLanes<T> - 1) / kLanes<T>);
}

template <typename T>
void Multiply(const Matrix& a, const Panels& b, const ProductExtent& extent, std::byte* sums,
              int64_t sum_stride) {
  static constexpr void (*kByRows[kStripRows])(Strips<T>&, int64_t) = {
      MultiplyStrip<T, 1>, MultiplyStrip<T, 2>, MultiplyStrip<T, 3>,
      MultiplyStrip<T, 4>, MultiplyStrip<T, 5>, MultiplyStrip<T, 6>};
  Strips<T> strips{a, b, extent, reinterpret_cast<T*>(sums), sum_stride, extent.prefetch};
  for (int64_t row = 0; row < extent.rows; row += kStripRows) {
    const int64_t rows = std::min<int64_t>(kStripRows, extent.rows - row);
    // Only a whole strip has arithmetic enough to hide loads from memory behind.
    if (rows == kStripRows && strips.prefetch != extent.prefetch + extent.prefetch_count) {
      MultiplyStrip<T, kStripRows, true>(strips, row);
    } else {
      kByRows[rows - 1](strips, row);
    }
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
