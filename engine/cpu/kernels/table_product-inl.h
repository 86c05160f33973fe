// The kernels of TableProduct.

#if defined(GRADWIRE_TABLE_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_TABLE_PRODUCT_INL_H
#undef GRADWIRE_TABLE_PRODUCT_INL_H
#else
#define GRADWIRE_TABLE_PRODUCT_INL_H
#endif

#include <algorithm>
#include <utility>

#include "engine/cpu/kernels/lanes-inl.h"
#include "engine/cpu/kernels/window.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// Three quarters of the registers hold sums. The address of each row takes a register of the other
// kind, which limits a narrow tile to eight rows.
inline constexpr int kSumRegisters =
    HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 24 : 12;
inline constexpr int kMaxTileVectors = kSumRegisters / 6;
constexpr int MaxTileRows(int vectors) { return std::min(8, kSumRegisters / vectors); }

// How a tile reads `a`.
enum class Reads : uint8_t { kElement, kVector, kLastVector };

// The sums of kRows rows and kVectors vectors from `column` on. Each adds its terms in order, so a
// result does not depend on the tile that it falls in.
template <typename T, Reads kReads, int kRows, int kVectors>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): its sums must stay in registers.
HWY_INLINE void MultiplyTile(TableProduct& product, const Offsets* rows, int64_t column) {
  const Tag<T> d;
  constexpr int64_t kBytes = sizeof(T);
  const std::byte* a[kRows];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    a[row] = product.a + (rows[row].first + (kReads == Reads::kElement ? 0 : column)) * kBytes;
  }
  const auto read = [&](const std::byte* bytes) HWY_ATTR {
    const T* const from = reinterpret_cast<const T*>(bytes);
    if constexpr (kReads == Reads::kElement) return hn::Set(d, *from);
    if constexpr (kReads == Reads::kVector) return hn::LoadU(d, from);
    if constexpr (kReads == Reads::kLastVector) return LoadFirst(from, product.columns - column);
  };
  Vector<T> sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);

  constexpr bool kPrefetches = kVectors == kMaxTileVectors;
  uintptr_t prefetch = product.prefetch;
  // Offsets in bytes, and no counter, leave just enough registers for addresses.
  const int64_t a_step = product.step.first * kBytes;
  const int64_t b_step = product.step.second * kBytes;
  for (const Offsets& run : product.runs) {
    int64_t at = run.first * kBytes;
    const std::byte* b_row = product.b + (run.second + column) * kBytes;
    const std::byte* const last = b_row + (product.run_length - 1) * b_step;
    for (;; at += a_step, b_row += b_step) {
      const T* const b = reinterpret_cast<const T*>(b_row);
      if constexpr (kPrefetches) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may be past the end of any object.
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        prefetch += product.prefetch_step;
      }
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kVectors; ++i) {
        Vector<T>& sum = sums[i / kVectors][i % kVectors];
        sum =
            hn::MulAdd(read(a[i / kVectors] + at), hn::LoadU(d, b + i % kVectors * kLanes<T>), sum);
      }
      if (b_row == last) break;
    }
  }
  if constexpr (kPrefetches) product.prefetch = prefetch;

  T* const out = reinterpret_cast<T*>(product.sums) + column;
  const bool accumulate = product.accumulate;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    T* const to = out + rows[row].second;
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      const Vector<T> sum = sums[row][i];
      hn::StoreU(accumulate ? hn::Add(sum, hn::LoadU(d, to + i * kLanes<T>)) : sum, d,
                 to + i * kLanes<T>);
    }
  }
}

template <typename T, Reads kReads, int kRows, int kVectors>
HWY_NOINLINE void MultiplyStrips(TableProduct& product, const Offsets* rows, int64_t strips,
                                 int64_t column) {
  for (; strips > 0; --strips, rows += kRows) {
    MultiplyTile<T, kReads, kRows, kVectors>(product, rows, column);
  }
}

// Cuts the rows into strips of two neighbouring heights, as one short strip would be slow.
template <typename T, Reads kReads, int kVectors, int... kHeight>
HWY_INLINE void MultiplyRows(TableProduct& product, int64_t column,
                             std::integer_sequence<int, kHeight...> /*less one*/) {
  static constexpr void (*kByHeight[])(TableProduct&, const Offsets*, int64_t, int64_t) = {
      MultiplyStrips<T, kReads, kHeight + 1, kVectors>...};
  const int64_t rows = std::ssize(product.rows);
  const int64_t strips = (rows - 1) / int64_t{sizeof...(kHeight)} + 1;
  const int64_t height = rows / strips;
  const int64_t taller = rows % strips;
  if (taller > 0) kByHeight[height](product, product.rows.data(), taller, column);
  kByHeight[height - 1](product, &product.rows[taller * (height + 1)], strips - taller, column);
}

template <typename T, Reads kReads, int kVectors>
HWY_INLINE void MultiplyRows(TableProduct& product, int64_t column) {
  MultiplyRows<T, kReads, kVectors>(product, column,
                                    std::make_integer_sequence<int, MaxTileRows(kVectors)>());
}

template <typename T, int kVectors = kMaxTileVectors>
HWY_INLINE void MultiplyColumns(TableProduct& product, int64_t column) {
  for (; column + (kVectors - 1) * kLanes<T> < product.columns; column += kVectors * kLanes<T>) {
    MultiplyRows<T, Reads::kElement, kVectors>(product, column);
  }
  if constexpr (kVectors > 1) MultiplyColumns<T, kVectors - 1>(product, column);
}

template <typename T>
void Multiply(TableProduct& product) {
  MultiplyColumns<T>(product, 0);
}

template <typename T>
void MultiplyDepthwise(TableProduct& product) {
  int64_t column = 0;
  for (; column + kLanes<T> <= product.columns; column += kLanes<T>) {
    MultiplyRows<T, Reads::kVector, 1>(product, column);
  }
  if (column < product.columns) MultiplyRows<T, Reads::kLastVector, 1>(product, column);
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
