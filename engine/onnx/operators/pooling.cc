// Pools, and MaxUnpool.
#include <algorithm>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/window_attributes.h"

namespace gradwire {
namespace {

WindowAttributes ReadKernel(NodeReader& node) {
  WindowAttributes attributes(node);
  if (attributes.sizes.empty()) node.Invalid("attribute 'kernel_shape' is missing");
  return attributes;
}

struct Pool {
  Pool(NodeReader& node, int64_t ceil_mode_since, int64_t dilations_since)
      : attributes(ReadKernel(node)),
        ceil_mode(node.opset() >= ceil_mode_since && node.Flag("ceil_mode", false)) {
    attributes.ReadPlacement(node, dilations_since);
  }

  // In ceil mode a last window may overhang the padding, unless it would start past the image.
  Window Over(Value x) const {
    Window window = attributes.Over(x);
    for (int i = 0; i < window.rank() && ceil_mode && attributes.auto_pad == "NOTSET"; ++i) {
      WindowAxis& axis = window.axes[i];
      const int64_t end = axis.pad_before + x.shape()[i + 2];
      const int64_t slack = end + axis.pad_after - axis.extent();
      if (slack <= -axis.stride) continue;  // No window fits.
      int64_t last_start = RoundUp(slack, axis.stride);
      if (last_start >= end && last_start > 0) last_start -= axis.stride;
      axis.pad_after = last_start + axis.extent() - end;
    }
    return window;
  }

  WindowAttributes attributes;
  bool ceil_mode;
};

// The position of each element in the flattened tensor. float64 holds every one exactly.
Value FlatPositions(Value x, bool column_major) {
  Dims order = AllAxes(x);
  if (column_major) std::reverse(order.begin() + 2, order.end());
  Dims shape;
  for (const int64_t axis : order) shape.push_back(x.shape()[axis]);
  return Transpose(Reshape(Cast(Iota(x.builder(), x.size()), DType::kFloat64), shape), order);
}

Lowering ReadMaxPool(NodeReader& node) {
  const Pool pool(node, 10, 10);
  const bool column_major = node.Flag("storage_order", false);
  return [=, with_indices = node.output_count() > 1](const NodeInputs& in) -> Lowered {
    const Value x = in[0];
    const Window window = pool.Over(x);
    const bool bytes = x.dtype() == DType::kInt8 || x.dtype() == DType::kUint8;
    const Value y = Cast(MaxPool(bytes ? Cast(x, DType::kFloat32) : x, window), x.dtype());
    if (!with_indices || !in.builder.ok()) return y;
    const Value indices =
        PickAtMax(Cast(x, DType::kFloat64), FlatPositions(x, column_major), window);
    return Values{y, Cast(indices, DType::kInt64)};
  };
}

// How many taps of each window fall on `x`, or on the part of its padding that `counted` has.
Value TapCounts(Value x, Window window, const Window& counted) {
  TensorType ones{x.dtype(), {1, 1}};
  double taps = 1;
  bool overhangs = false;
  for (int i = 0; i < window.rank(); ++i) {
    WindowAxis& axis = window.axes[i];
    axis.pad_before -= counted.axes[i].pad_before;
    axis.pad_after -= counted.axes[i].pad_after;
    ones.shape.push_back(x.shape()[i + 2] + counted.axes[i].pad_before + counted.axes[i].pad_after);
    taps *= static_cast<double>(axis.size);
    overhangs = overhangs || axis.pad_before > 0 || axis.pad_after > 0;
  }
  return overhangs ? SumPool(Full(x.builder(), ones, 1), window) : ScalarLike(x, taps);
}

Lowering ReadAveragePool(NodeReader& node) {
  const Pool pool(node, 10, 19);
  return [=, counts_padding = node.Flag("count_include_pad", false)](const NodeInputs& in) {
    const Value x = Widened(in[0]);
    const Window window = pool.Over(x);
    Window counted = pool.attributes.Over(x);
    if (!counts_padding) std::ranges::fill(counted.axes, WindowAxis());
    for (int i = 0; i < window.rank() && counts_padding; ++i) {
      if (window.axes[i].dilation > 1 && window.axes[i].pad_after > counted.axes[i].pad_after) {
        return in.builder.Fail(absl::UnimplementedError(
            "runtimes disagree on count_include_pad where ceil_mode takes a dilated window past "
            "the padding: pad explicitly"));
      }
    }
    return Cast(SumPool(x, window) / TapCounts(x, window, counted), in[0].dtype());
  };
}

int64_t ReadPower(NodeReader& node) {
  const int64_t p = node.Int("p", 2);
  if (p < 1) node.Invalid("attribute 'p' must be at least 1, not ", p);
  return p;
}

// The p-norms of the sets of elements that `sum` adds up.
Value Norms(Value input, int64_t p, absl::FunctionRef<Value(Value)> sum) {
  const Value x = Widened(input);
  const auto power = static_cast<double>(p);
  // An even power is smooth at 0, where Abs is not.
  return Cast(Pow(sum(Pow(p % 2 == 0 ? x : Abs(x), power)), 1 / power), input.dtype());
}

Lowering ReadLpPool(NodeReader& node) {
  return [pool = Pool(node, 18, 18), p = ReadPower(node)](const NodeInputs& in) {
    return Norms(in[0], p, [&](Value terms) { return SumPool(terms, pool.Over(in[0])); });
  };
}

Dims SpatialAxes(Value x) {
  const Dims axes = AllAxes(x);
  return CheckIsImage(x) ? Dims(axes.begin() + 2, axes.end()) : Dims();
}

Value LowerGlobalAveragePool(const NodeInputs& in) { return Mean(in[0], SpatialAxes(in[0])); }

// The derivative goes to the first maximum, where ReduceMax would share it.
Value LowerGlobalMaxPool(const NodeInputs& in) {
  const Value x = in[0];
  Dims shape = x.shape();
  for (const int64_t axis : SpatialAxes(x)) shape[axis] = 1;
  if (!in.builder.ok() || x.size() == 0) return Reduce(Op::kReduceMax, x, SpatialAxes(x));
  const int64_t pixels = x.size() / Product(shape);
  const Value line = ChannelsFirst(Reshape(ChannelsLast(x), {shape[0], pixels, shape[1]}));
  return Reshape(MaxPool(line, {.axes = {{.size = pixels}}}), shape);
}

Lowering ReadGlobalLpPool(NodeReader& node) {
  return [p = ReadPower(node)](const NodeInputs& in) {
    return Norms(in[0], p, [&](Value terms) { return Sum(terms, SpatialAxes(in[0])); });
  };
}

Lowering ReadMaxUnpool(NodeReader& node) {
  return [attributes = ReadKernel(node)](const NodeInputs& in) {
    const Value x = in[0];
    Dims shape = in.has(2) ? KnownList(in, 2) : x.shape();
    if (!in.has(2)) {
      const Window window = attributes.Explicit(x);
      for (int i = 0; i < window.rank(); ++i) shape[i + 2] = window.axes[i].Length(shape[i + 2]);
    }
    if (in[1].shape() != x.shape() || std::ssize(shape) != x.rank()) {
      return in.builder.Invalid("the indices must have the input's shape, and the output its rank");
    }
    const Value placeholder = in.builder.Fail(CheckShape(shape));
    if (!in.builder.ok()) return placeholder;
    // Windows that overlap can name one place twice, and then the last one's value stands.
    const Value places = Reshape(in[1], {x.size()});
    const Value order = Iota(in.builder, x.size());
    const Value is_last =
        Equal(Gather(ScatterMax(order, places, Product(shape)), places, 0), order);
    const Value kept = Select(is_last, Reshape(x, {x.size()}), ScalarLike(x, 0));
    return Reshape(ScatterAdd(kept, places, 0, Product(shape)), shape);
  };
}

}  // namespace

std::vector<Operator> PoolingOperators() {
  return {
      {.name = "AveragePool",
       .read = ReadAveragePool,
       .takes = Takes::kFloats,
       .note =
           "As in PyTorch and ONNX Runtime, `count_include_pad` does not count what `ceil_mode` "
           "adds to the padding. With dilation, that case is refused."},
      {.name = "GlobalAveragePool", .read = Plain<LowerGlobalAveragePool>, .takes = Takes::kFloats},
      {.name = "GlobalLpPool", .read = ReadGlobalLpPool, .takes = Takes::kFloats},
      {.name = "GlobalMaxPool", .read = Plain<LowerGlobalMaxPool>, .takes = Takes::kFloats},
      {.name = "LpPool", .read = ReadLpPool, .takes = Takes::kFloats},
      {.name = "MaxPool",
       .read = ReadMaxPool,
       .outputs = {1, 2},
       .note = "The derivative goes to the first maximum of each window."},
      {.name = "MaxUnpool",
       .read = ReadMaxUnpool,
       .inputs = {2, 3},
       .takes = Takes::kFloats,
       .known_inputs = {2}},
  };
}

}  // namespace gradwire
