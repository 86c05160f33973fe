// Static shapes and tensor types. Every tensor is dense and row-major.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "engine/tensor/dtype.h"

namespace gradwire {

// A short list of sizes, axes or strides.
using Dims = absl::InlinedVector<int64_t, 5>;
using DimSpan = absl::Span<const int64_t>;

inline constexpr int kMaxRank = 32;
// Far above any memory, and low enough that sums of byte counts cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

// The functions below assume shapes that pass this check.
absl::Status CheckShape(DimSpan shape);

inline int64_t Product(DimSpan sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) product *= size;
  return product;
}

// Row-major strides, in elements.
Dims StridesOf(DimSpan shape);

// The shape that NumPy broadcasts `a` and `b` to, if there is one.
std::optional<Dims> BroadcastShapes(DimSpan a, DimSpan b);

// The strides that read a tensor of `shape` as if it were broadcast to `target`.
Dims BroadcastStrides(DimSpan shape, DimSpan target);

// "[2, 3]"
std::string ToString(DimSpan dims);

struct TensorType {
  DType dtype = DType::kFloat32;
  Dims shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return Product(shape); }
  int64_t bytes() const { return size() * SizeOf(dtype); }
  bool operator==(const TensorType&) const = default;
};

// The type without its first axis.
inline TensorType RowType(const TensorType& type) {
  return {type.dtype, {type.shape.begin() + 1, type.shape.end()}};
}

// "float32[2, 3]"
std::string ToString(const TensorType& type);

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

inline Dims Joined(DimSpan first, DimSpan second) {
  Dims joined(first.begin(), first.end());
  joined.insert(joined.end(), second.begin(), second.end());
  return joined;
}

}  // namespace gradwire
