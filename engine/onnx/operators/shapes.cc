// Operators that read a shape, or put the same elements in another.
#include <algorithm>
#include <optional>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

Lowering ReadShape(NodeReader& node) {
  const int64_t start = node.Int("start", 0);
  const int64_t end = node.Int("end", kMaxRank);
  return [=](const NodeInputs& in) {
    const auto position = [rank = in[0].rank()](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const int64_t count = std::max<int64_t>(position(end) - position(start), 0);
    const DimSpan sizes = DimSpan(in[0].shape()).subspan(position(start), count);
    return in.builder.Constant(Tensor::Of<int64_t>({count}, sizes));
  };
}

Value LowerSize(const NodeInputs& in) {
  return in.builder.Constant(Tensor::Of<int64_t>({}, {in[0].size()}));
}

// A size of -1 stands for whatever the others leave.
Value ReshapeInferring(Value x, Dims shape) {
  Builder& builder = x.builder();
  auto* const open = std::ranges::find(shape, -1);
  if (open == shape.end()) return Reshape(x, shape);
  if (std::ranges::count(shape, -1) > 1) return builder.Invalid("only one size may be -1");
  *open = 1;
  if (const absl::Status status = CheckShape(shape); !status.ok()) return builder.Fail(status);
  const int64_t others = Product(shape);
  if (others == 0 || x.size() % others != 0) {
    return builder.Invalid("no size for -1 makes ", x.size(), " elements of groups of ", others);
  }
  *open = x.size() / others;
  return Reshape(x, shape);
}

Lowering ReadReshape(NodeReader& node) {
  const bool zero_copies_size = !node.Flag("allowzero", false);
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    Dims shape = KnownList(in, 1);
    for (int axis = 0; zero_copies_size && axis < std::ssize(shape); ++axis) {
      if (shape[axis] != 0) continue;
      if (axis >= x.rank()) return in.builder.Invalid("there is no axis ", axis, " for 0 to copy");
      shape[axis] = x.shape()[axis];
    }
    return ReshapeInferring(x, shape);
  };
}

Lowering ReadFlatten(NodeReader& node) {
  const int64_t axis = node.Int("axis", 1);
  return [=](const NodeInputs& in) {
    const int rank = in[0].rank();
    return AsMatrix(in[0], axis == rank ? rank : NormalizeAxis(in.builder, axis, rank));
  };
}

Lowering ReadSqueeze(NodeReader& node) {
  return [listed = node.List("axes", 1, 13)](const NodeInputs& in) {
    const Dims axes = listed(in);
    if (!axes.empty() || in.has(1)) return Squeeze(in[0], axes);
    Dims shape = in[0].shape();
    shape.erase(std::ranges::remove(shape, 1).begin(), shape.end());
    return Reshape(in[0], shape);
  };
}

Lowering ReadUnsqueeze(NodeReader& node) {
  return [listed = node.RequiredList("axes", 1, 13)](const NodeInputs& in) {
    const Dims axes = listed(in);
    const int rank = in[0].rank() + static_cast<int>(axes.size());
    const std::vector<bool> added = AxisMask(in.builder, axes, rank);
    if (!in.builder.ok()) return in[0];
    Dims shape(rank, 1);
    for (int axis = 0, source = 0; axis < rank; ++axis) {
      if (!added[axis]) shape[axis] = in[0].shape()[source++];
    }
    return Reshape(in[0], shape);
  };
}

Lowering ReadTranspose(NodeReader& node) {
  return [order = node.Optional<Dims>("perm")](const NodeInputs& in) {
    Dims reversed = AllAxes(in[0]);
    std::ranges::reverse(reversed);
    return Transpose(in[0], order.value_or(reversed));
  };
}

// The shape broadcasts against the input too, so a 1 in it keeps the input's size.
Value LowerExpand(const NodeInputs& in) {
  const Dims shape = KnownList(in, 1);
  return BroadcastTo(in[0], BroadcastShapes(in[0].shape(), shape).value_or(shape));
}

Value TileAlong(Value x, int axis, int64_t repeats) {
  Dims shape = x.shape();
  const int64_t before = Product(DimSpan(shape).first(axis));
  const int64_t after = Product(DimSpan(shape).subspan(axis + 1));
  const Value copies = BroadcastTo(Reshape(x, {before, 1, shape[axis], after}),
                                   {before, repeats, shape[axis], after});
  if (!x.builder().ok()) return copies;
  shape[axis] *= repeats;
  return Reshape(copies, shape);
}

Value LowerTile(const NodeInputs& in) {
  Value x = in[0];
  const Dims repeats = KnownList(in, 1);
  if (std::ssize(repeats) != x.rank() ||
      std::ranges::any_of(repeats, [](int64_t n) { return n < 0; })) {
    return in.builder.Invalid("repeats must be ", x.rank(), " counts of 0 or more, not ",
                              ToString(repeats));
  }
  for (int axis = 0; axis < x.rank() && in.builder.ok(); ++axis)
    x = TileAlong(x, axis, repeats[axis]);
  return x;
}

}  // namespace

std::vector<Operator> ShapeOperators() {
  return {
      {.name = "Expand", .read = Plain<LowerExpand>, .inputs = {2}, .known_inputs = {1}},
      {.name = "Flatten", .read = ReadFlatten},
      {.name = "Reshape", .read = ReadReshape, .inputs = {2}, .known_inputs = {1}},
      {.name = "Shape", .read = ReadShape, .reads_only_types = true, .fixed_inputs = {0}},
      {.name = "Size", .read = Plain<LowerSize>, .reads_only_types = true, .fixed_inputs = {0}},
      {.name = "Squeeze", .read = ReadSqueeze, .inputs = {1, 2}, .known_inputs = {1}},
      {.name = "Tile", .read = Plain<LowerTile>, .inputs = {2}, .known_inputs = {1}},
      {.name = "Transpose", .read = ReadTranspose},
      {.name = "Unsqueeze", .read = ReadUnsqueeze, .inputs = {1, 2}, .known_inputs = {1}},
  };
}

}  // namespace gradwire
