// Transposes a block in registers.

#if defined(GRADWIRE_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_TRANSPOSE_INL_H
#undef GRADWIRE_TRANSPOSE_INL_H
#else
#define GRADWIRE_TRANSPOSE_INL_H
#endif

#include "engine/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// A vector whose 128-bit blocks lie `stride` apart. Loads put them in place for free, where
// shuffles across blocks are slow.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const T* from, int64_t stride) {
  constexpr int64_t kBlocks = hn::MaxLanes(D()) * sizeof(T) / 16;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from + kBlocks / 2 * stride, stride),
                       LoadBlocks(half, from, stride));
  }
}

// kLanes<T> rows of 16 bytes become whole vectors.
template <typename T>
HWY_INLINE void TransposeTile(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  const Tag<T> d;
  constexpr int64_t kSide = 16 / sizeof(T);
  const auto row = [&](int64_t i) HWY_ATTR {
    return LoadBlocks(d, from + i * from_stride, kSide * from_stride);
  };
  if constexpr (kSide == 2) {
    const Vector<T> a = row(0);
    const Vector<T> b = row(1);
    hn::StoreU(hn::InterleaveLower(d, a, b), d, to);
    hn::StoreU(hn::InterleaveUpper(d, a, b), d, to + to_stride);
  } else {
    const Vector<T> rows[] = {row(0), row(1), row(2), row(3)};
    const Vector<T> even_low = hn::InterleaveLower(d, rows[0], rows[2]);
    const Vector<T> odd_low = hn::InterleaveLower(d, rows[1], rows[3]);
    const Vector<T> even_high = hn::InterleaveUpper(d, rows[0], rows[2]);
    const Vector<T> odd_high = hn::InterleaveUpper(d, rows[1], rows[3]);
    hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, to);
    hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, to + to_stride);
    hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, to + 2 * to_stride);
    hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, to + 3 * to_stride);
  }
}
#endif

// to[j][i] = from[i][j], for elements of four or eight bytes.
template <typename T>
HWY_INLINE void TransposeBlock(const T* from, int64_t from_stride, int64_t rows, int64_t columns,
                               T* to, int64_t to_stride) {
  // The inner loop is the long one: one side may be an image's three channels.
  const auto one_by_one = [&](int64_t first_row, int64_t end_row, int64_t first_column) {
    if (end_row - first_row > columns - first_column) {
      for (int64_t j = first_column; j < columns; ++j) {
        for (int64_t i = first_row; i < end_row; ++i)
          to[j * to_stride + i] = from[i * from_stride + j];
      }
      return;
    }
    for (int64_t i = first_row; i < end_row; ++i) {
      for (int64_t j = first_column; j < columns; ++j)
        to[j * to_stride + i] = from[i * from_stride + j];
    }
  };
  int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr int64_t kSide = 16 / sizeof(T);
  constexpr int64_t kLine = 64 / sizeof(T);  // Written whole, as it may not stay in cache.
  const int64_t whole_columns = columns / kSide * kSide;
  done = rows / kLanes<T> * kLanes<T>;
  for (int64_t first = 0; first < done && whole_columns > 0; first += kLine) {
    const int64_t end = std::min(first + kLine, done);
    for (int64_t j = 0; j < whole_columns; j += kSide) {
      for (int64_t i = first; i < end; i += kLanes<T>) {
        TransposeTile(from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
      }
    }
  }
  one_by_one(0, done, whole_columns);
#endif
  one_by_one(done, rows, 0);
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
