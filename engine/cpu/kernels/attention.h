// The softmax between the two products of attention, for keys that come a block at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/tensor/dtype.h"

namespace gradwire::cpu {

// A row for each query. The rows of `data` are aligned and padded to whole vectors.
struct ScoreBlock {
  std::byte* data;
  int64_t stride;  // In elements, as are the others.
  int64_t rows;
  int64_t keys;
  double scale;
  const std::byte* bias;  // Null for none.
  int64_t bias_stride;
};

// What each query keeps from block to block. Weights are relative to its largest score so far.
struct RunningSoftmax {
  std::byte* largest;  // A vector for each query, with that score in every lane.
  std::byte* totals;   // A vector for each query, whose lanes add up to the sum of its weights.
  std::byte* sums;     // Of weighted values, in rows that are aligned and padded to whole vectors.
  int64_t sum_stride;
};

struct AttentionKernels {
  // Replaces scores with weights, and unless this is the first block, rescales what is kept.
  void (*weigh)(const ScoreBlock& scores, const RunningSoftmax& running, bool first);
  // Writes the sums over their totals. With `zeroes_nan`, a row whose softmax is NaN becomes zeros.
  void (*finish)(const RunningSoftmax& running, int64_t rows, int64_t columns, bool zeroes_nan,
                 std::byte* result, int64_t result_stride);
};

// For float32 or float64, on the SIMD target in use.
const AttentionKernels& FindAttentionKernels(DType dtype);

}  // namespace gradwire::cpu
