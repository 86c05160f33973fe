// The Attention primitive: Softmax(scale * q k + bias) v for each of a stack of matrices, in time
// but not memory for the scores, and with no copy of the heads.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/compile/strided_view.h"

namespace gradwire {

// Its attributes. The result is [stack / heads, queries, heads, value_depth], in any shape.
struct Attention {
  // Scratch memory grows with these depths.
  static constexpr int64_t kMaxDepth = 1024;
  enum Operand : uint8_t { kQueries, kKeys, kValues, kBias };

  static Attention FromAttributes(DimSpan attributes);
  Dims ToAttributes() const;

  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  int64_t heads = 1;
  double scale = 1;
  bool zeroes_nan = false;  // In the softmax, where a query may see no key.
  // The bias is optional, and has dense rows. The keys are a matrix of `depth` rows.
  std::vector<StridedMatrices> operands;
};

// An Attention that is equal to `x`, if x ends such a computation. `readers` counts the
// instructions and outputs that read a value: none but the pattern may need its scores.
Value MatchAttention(Value x, absl::FunctionRef<int(Value)> readers);

}  // namespace gradwire
