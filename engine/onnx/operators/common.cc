#include "engine/onnx/operators/common.h"

namespace gradwire {

std::vector<bool> AxisMask(Builder& builder, DimSpan axes, int rank) {
  std::vector<bool> named(rank);
  for (const int64_t axis : axes) {
    const int position = NormalizeAxis(builder, axis, rank);
    if (!builder.ok()) break;
    if (named[position]) builder.Invalid("axis ", axis, " is named twice");
    named[position] = true;
  }
  return named;
}

Value Squeeze(Value x, DimSpan axes) {
  const std::vector<bool> dropped = AxisMask(x.builder(), axes, x.rank());
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape()[axis];
    if (!dropped[axis]) {
      shape.push_back(size);
    } else if (size != 1) {
      return x.builder().Invalid("axis ", axis, " must have size 1, not ", size);
    }
  }
  return Reshape(x, shape);
}

Value AsMatrix(Value x, int64_t row_axes) {
  const DimSpan shape = x.shape();
  return Reshape(x, {Product(shape.first(row_axes)), Product(shape.subspan(row_axes))});
}

Value Ramp(Builder& builder, DType dtype, int64_t count, int rank) {
  const Value numbers = Cast(Iota(builder, count), dtype);
  return builder.ok() ? Reshape(numbers, Joined({count}, Dims(rank - 1, 1))) : numbers;
}

Value IndexAlong(Value x, int axis) {
  return Ramp(x.builder(), DType::kInt64, x.shape()[axis], x.rank() - axis);
}

}  // namespace gradwire
