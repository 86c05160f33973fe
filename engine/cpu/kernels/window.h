// The inner loops of convolution and pooling. Tables say where pixels and taps are, so that nothing
// is copied or padded. Offsets and strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "engine/tensor/dtype.h"

namespace gradwire::cpu {

// Places in two tensors that are walked together.
struct Offsets {
  int64_t first = 0;
  int64_t second = 0;
};
using OffsetTable = absl::Span<const Offsets>;

// For each of `rows` and each column j:
//   sums[row.second + j] (+)= the sum of a[row.first + term.first] * b[term.second + j]
// over the terms run + k * step, for each of `runs` and each k below `run_length`, in that order.
// The rows of `b` and `sums` are padded to whole vectors.
struct TableProduct {
  const std::byte* a;
  const std::byte* b;
  std::byte* sums;
  OffsetTable rows;
  OffsetTable runs;
  int64_t run_length;
  Offsets step;
  int64_t columns;
  bool accumulate;
  // Memory to bring into cache meanwhile, so many bytes for each term of a strip of rows. The
  // kernel moves the address on, and never reads it.
  uintptr_t prefetch = 0;
  int64_t prefetch_step = 0;
};

// Windows of `x`, each at pixel.first with its taps at tap.first from there, and a result at
// pixel.second. Every pixel has `channels` neighbouring elements.
struct PoolWindows {
  const std::byte* x;
  OffsetTable pixels;
  OffsetTable taps;
  int64_t channels;
};

inline constexpr int kMaxNarrowColumns = 3;

struct WindowKernels {
  int64_t lanes;
  // The sums that `multiply` holds at once, where there are many columns.
  int64_t strip_rows;
  int64_t strip_columns;

  void (*multiply)(TableProduct& product);
  // The same, but each column has its own elements of `a`, as it has of `b`.
  void (*multiply_depthwise)(TableProduct& product);
  // The same for a few columns. A run is whole vectors of neighbouring elements of `a`, and in `b`
  // it is as many for each column in turn.
  void (*multiply_narrow)(TableProduct& product);

  // The primitives of these names, from their second operand to their result. Spreading adds.
  using Pool = void (*)(const PoolWindows& windows, const std::byte* from, std::byte* to);
  Pool max_pool;
  Pool pick;
  Pool spread;
};

// For float32 or float64, on the SIMD target in use.
const WindowKernels& FindWindowKernels(DType dtype);

}  // namespace gradwire::cpu
