#include "engine/cpu/step.h"

#include <algorithm>

#include "engine/tensor/status.h"

namespace gradwire::cpu {

StepPtr MakeStep(const StepSource& source) {
  if (source.group.is_scalar) return MakeScalarStep(source);
  if (!source.group.anchor) return MakeChainStep(source);
  if (FamilyOf(source.anchor().op) == Family::kWindow) return MakeWindowStep(source);
  if (FamilyOf(source.anchor().op) == Family::kLayer) return MakeLayerStep(source);
  switch (source.anchor().op) {
    case Op::kMatMul:
      return MakeMatMulStep(source);
    case Op::kReduceSum:
    case Op::kReduceMax:
    case Op::kReduceMin:
    case Op::kArgMax:
      return MakeReduceStep(source);
    case Op::kSoftmax:
    case Op::kLogSoftmax:
    case Op::kCrossEntropy:
    case Op::kCrossEntropySlope:
      return MakeSoftmaxStep(source);
    case Op::kGather:
    case Op::kScatterAdd:
      return MakeIndexingStep(source);
    case Op::kArgSort:
    case Op::kScatterMax:
      return MakeOrderingStep(source);
    case Op::kBitCast:
      return MakeBitCastStep(source);
    default:
      return MakeLayoutStep(source);
  }
}

ElementwiseKernel KernelOf(const Program& program, const Instruction& link) {
  const DType dtype = program[link.operands.back()].type.dtype;
  return link.op == Op::kCast || link.op == Op::kBroadcast ? FindCastKernel(dtype, link.type.dtype)
                                                           : FindElementwiseKernel(link.op, dtype);
}

AxisSplit::AxisSplit(DimSpan shape, int64_t first_axis, int64_t axis_count)
    : outer(Product(shape.first(first_axis))),
      length(Product(shape.subspan(first_axis, axis_count))),
      inner(Product(shape.subspan(first_axis + axis_count))) {}

View Sliced(Location location, const TensorType& type, DimSpan slice) {
  View view = Whole(location, type);
  int64_t& stride = view.strides[slice[0]];
  view.location.offset += slice[1] * stride * SizeOf(type.dtype);
  stride *= slice[2];
  return view;
}

void CollapseAxes(Dims& shape, absl::Span<Dims> strides, size_t min_rank) {
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = shape[axis];
    if (size == 1) continue;
    const bool merges = kept > 0 && std::ranges::all_of(strides, [&](const Dims& each) {
                          return each[kept - 1] == each[axis] * size;
                        });
    if (merges) {
      shape[kept - 1] *= size;
    } else {
      shape[kept++] = size;
    }
    for (Dims& each : strides) each[kept - 1] = each[axis];
  }
  const size_t padding = std::max(kept, min_rank) - kept;
  shape.resize(kept);
  shape.insert(shape.begin(), padding, 1);
  for (Dims& each : strides) {
    each.resize(kept);
    each.insert(each.begin(), padding, 0);
  }
}

int64_t OffsetOf(int64_t index, DimSpan shape, DimSpan strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); index != 0 && axis-- > 0; index /= shape[axis]) {
    offset += index % shape[axis] * strides[axis];
  }
  return offset;
}

absl::Status RunError(const Origin& origin, absl::string_view message) {
  const absl::Status error = absl::InvalidArgumentError(message);
  return origin != nullptr ? Within(error, *origin) : error;
}

absl::Status CheckIndices(DimSpan indices, int64_t low, int64_t high, const Origin& origin,
                          absl::string_view noun) {
  // First without branches: for an index that is outside, one of the differences is negative.
  uint64_t signs = 0;
#pragma GCC unroll 4
  for (const uint64_t index : indices) signs |= (index - low) | (high - 1 - index);
  if (signs >> 63 == 0) return absl::OkStatus();
  for (const int64_t index : indices) {
    if (index >= low && index < high) continue;
    return RunError(
        origin, absl::StrCat(noun, " ", index, " is outside the range ", low, " to ", high - 1));
  }
  return absl::OkStatus();
}

}  // namespace gradwire::cpu
