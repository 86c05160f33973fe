#include "engine/onnx/operators/layer_common.h"

namespace gradwire {

bool RequireRank(const NodeInputs& in, size_t position, const char* name, int rank) {
  if (in.has(position) && in[position].rank() != rank) {
    in.builder.Invalid(name, " must have rank ", rank, ", not ", in[position].rank());
  }
  return in.builder.ok();
}

bool RequireShape(const NodeInputs& in, size_t position, const char* name, const Dims& shape) {
  if (!RequireRank(in, position, name, static_cast<int>(shape.size()))) return false;
  if (!in.has(position)) return true;
  const Value x = in[position];
  if (x.dtype() != in[0].dtype()) {
    in.builder.Invalid(name, " must be ", Name(in[0].dtype()), ", not ", Name(x.dtype()));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] == shape[axis]) continue;
    in.builder.Invalid(name, " must have size ", shape[axis], " on axis ", axis, ", not ",
                       x.shape()[axis]);
  }
  return in.builder.ok();
}

bool RequireGroups(Builder& builder, int64_t query_heads, int64_t key_heads) {
  if (query_heads == 0 || key_heads == 0 || query_heads % key_heads != 0) {
    builder.Invalid(key_heads, " heads of keys cannot serve ", query_heads, " heads of queries");
  }
  return builder.ok();
}

std::optional<DType> ReadFloatType(NodeReader& node, const std::string& name) {
  const std::optional<int64_t> number = node.Optional<int64_t>(name);
  if (!number) return std::nullopt;
  const std::optional<DType> dtype = DTypeFromNumber(*number);
  if (dtype && IsFloat(*dtype)) return dtype;
  node.Invalid("attribute '", name, "' must name a floating-point type, not ", *number);
  return std::nullopt;
}

int64_t RequiredSize(NodeReader& node, const std::string& name) {
  const auto size = node.Required<int64_t>(name);
  if (size >= 1 && size <= kMaxElements) return size;
  node.Invalid("attribute '", name, "' must be 1 to ", kMaxElements, ", not ", size);
  return 1;
}

Value SplitHeads(Value x, int64_t heads) {
  const Dims& shape = x.shape();
  if (shape[2] % heads == 0) return Reshape(x, {shape[0], shape[1], heads, shape[2] / heads});
  return x.builder().Invalid("a width of ", shape[2], " does not split into ", heads, " heads");
}

}  // namespace gradwire
