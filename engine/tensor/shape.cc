#include "engine/tensor/shape.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/tensor/status.h"

namespace gradwire {

absl::Status CheckShape(DimSpan shape) {
  if (shape.size() > kMaxRank) {
    return InvalidArgument("a shape has ", shape.size(), " axes, and the limit is ", kMaxRank);
  }
  // Empty axes count as 1, so that no partial product overflows either.
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size < 0) return InvalidArgument("shape ", ToString(shape), " has a negative size");
    if (__builtin_mul_overflow(elements, std::max<int64_t>(size, 1), &elements) ||
        elements > kMaxElements) {
      return absl::ResourceExhaustedError(
          absl::StrCat("shape ", ToString(shape), " is past the limit of 2^40 elements"));
    }
  }
  return absl::OkStatus();
}

Dims StridesOf(DimSpan shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

std::optional<Dims> BroadcastShapes(DimSpan a, DimSpan b) {
  if (a.size() < b.size()) std::swap(a, b);
  Dims result(a.begin(), a.end());
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& size = result[a.size() - b.size() + axis];
    if (size == 1) {
      size = b[axis];
    } else if (b[axis] != 1 && b[axis] != size) {
      return std::nullopt;
    }
  }
  return result;
}

Dims BroadcastStrides(DimSpan shape, DimSpan target) {
  const Dims dense = StridesOf(shape);
  Dims strides(target.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) strides[target.size() - shape.size() + axis] = dense[axis];
  }
  return strides;
}

std::string ToString(DimSpan dims) { return absl::StrCat("[", absl::StrJoin(dims, ", "), "]"); }

std::string ToString(const TensorType& type) { return Name(type.dtype) + ToString(type.shape); }

}  // namespace gradwire
