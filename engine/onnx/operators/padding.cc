// Operators that grow or crop a tensor at its edges.
#include <algorithm>
#include <optional>
#include <string>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

enum class Mode : uint8_t { kConstant, kEdge, kReflect, kWrap };

// The place in an axis of `size` that each of `positions` copies, for those outside it too.
Value SourcesOf(Value positions, int64_t size, Mode mode) {
  const auto last = static_cast<double>(size - 1);
  if (mode == Mode::kEdge || size == 1) return Min(Max(positions, 0.0), last);
  if (mode == Mode::kWrap) return Rem(Rem(positions, last + 1) + (last + 1), last + 1);
  return last - Abs(Rem(Abs(positions), 2 * last) - last);
}

// A negative amount crops, and does so before the other edge grows.
Value PadAlong(Value x, int axis, int64_t before, int64_t after, Mode mode, Value fill) {
  Builder& builder = x.builder();
  if (std::min(before, after) < -kMaxElements || std::max(before, after) > kMaxElements) {
    return builder.Invalid("cannot pad an axis by ", before, " and ", after);
  }
  const int64_t start = std::max<int64_t>(-before, 0);
  const int64_t size = x.shape()[axis] - start + std::min<int64_t>(after, 0);
  if (size < 0) {
    Dims shape = x.shape();
    shape[axis] += before + after;
    if (mode == Mode::kConstant && shape[axis] >= 0) return BroadcastTo(fill, shape);
    return builder.Invalid("cannot crop an axis of size ", x.shape()[axis], " by ", before, " and ",
                           after);
  }
  x = Slice(x, axis, start, size);
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  if (before + after == 0 || !builder.ok()) return x;
  if (mode != Mode::kConstant) {
    if (size == 0) return builder.Invalid("an empty axis has nothing to pad with");
    const Value positions = Iota(builder, before + size + after) - static_cast<double>(before);
    return Gather(x, SourcesOf(positions, size, mode), axis);
  }
  const auto border = [&](int64_t width) {
    Dims shape = x.shape();
    shape[axis] = width;
    return BroadcastTo(fill, shape);
  };
  return Concat({border(before), x, border(after)}, axis);
}

// `axes` as positions in [0, rank), or all of those if it is absent.
Dims AxesOrAll(Value x, const std::optional<Dims>& axes) {
  Dims positions = axes.value_or(AllAxes(x));
  AxisMask(x.builder(), positions, x.rank());
  for (int64_t& axis : positions) axis = NormalizeAxis(x.builder(), axis, x.rank());
  return positions;
}

Mode ReadMode(NodeReader& node) {
  const std::string mode = node.Choice("mode", {"constant", "edge", "reflect", "wrap"});
  if (mode == "constant") return Mode::kConstant;
  if (mode == "edge") return Mode::kEdge;
  return mode == "reflect" ? Mode::kReflect : Mode::kWrap;
}

Lowering ReadPad(NodeReader& node) {
  const Mode mode = ReadMode(node);
  const ListOperand listed = node.RequiredList("pads", 1, 11);
  node.IsStillAttribute("value", 2, 11);
  const double value = node.Float("value", 0);
  return [=](const NodeInputs& in) {
    Value x = in[0];
    const Dims pads = listed(in);
    const Dims axes = AxesOrAll(x, in.has(3) ? std::optional(KnownList(in, 3)) : std::nullopt);
    if (pads.size() != 2 * axes.size()) {
      return in.builder.Invalid("there must be ", 2 * axes.size(), " pads, not ", pads.size());
    }
    const Value fill = in.has(2) && in[2].size() > 0
                           ? Reshape(in[2], {})
                           : Cast(in.builder.Scalar(DType::kFloat32, value), x.dtype());
    for (size_t i = 0; i < axes.size() && in.builder.ok(); ++i) {
      x = PadAlong(x, static_cast<int>(axes[i]), pads[i], pads[axes.size() + i], mode, fill);
    }
    return x;
  };
}

Lowering ReadCenterCropPad(NodeReader& node) {
  return [named = node.Optional<Dims>("axes")](const NodeInputs& in) {
    Value x = in[0];
    const Dims sizes = KnownList(in, 1);
    const Dims axes = AxesOrAll(x, named);
    if (sizes.size() != axes.size() || !CheckShape(sizes).ok()) {
      return in.builder.Invalid("the shape must be ", axes.size(), " sizes, not ", ToString(sizes));
    }
    for (size_t i = 0; i < axes.size() && in.builder.ok(); ++i) {
      const int64_t growth = sizes[i] - x.shape()[axes[i]];
      x = PadAlong(x, static_cast<int>(axes[i]), growth / 2, growth - growth / 2, Mode::kConstant,
                   ScalarLike(x, 0));
    }
    return x;
  };
}

}  // namespace

std::vector<Operator> PaddingOperators() {
  return {
      {.name = "CenterCropPad", .read = ReadCenterCropPad, .inputs = {2}, .known_inputs = {1}},
      {.name = "Pad",
       .read = ReadPad,
       .inputs = {1, 4},
       .known_inputs = {1, 3},
       .fixed_inputs = {2},
       .note = "Negative pads crop first."},
  };
}

}  // namespace gradwire
