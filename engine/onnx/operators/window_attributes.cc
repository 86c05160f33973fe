#include "engine/onnx/operators/window_attributes.h"

#include <algorithm>

#include "engine/program/ops.h"

namespace gradwire {

WindowAttributes::WindowAttributes(NodeReader& node)
    : sizes(ReadSizes(node, "kernel_shape", 1)),
      strides(ReadSizes(node, "strides", 1)),
      pads(ReadSizes(node, "pads", 0)) {}

void WindowAttributes::ReadPlacement(NodeReader& node, int64_t dilations_since) {
  if (node.opset() >= dilations_since) dilations = ReadSizes(node, "dilations", 1);
  auto_pad = node.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  if (auto_pad != "NOTSET" && std::ranges::any_of(pads, [](int64_t pad) { return pad != 0; })) {
    node.Invalid("attribute 'pads' cannot go with auto_pad ", auto_pad);
  }
}

Window WindowAttributes::Explicit(Value x) const {
  Builder& builder = x.builder();
  const int64_t rank = x.rank() - 2;
  Window window{.groups = groups};
  if (!CheckIsImage(x) || !CheckLength(builder, "kernel_shape", sizes, rank) ||
      !CheckLength(builder, "strides", strides, rank) ||
      !CheckLength(builder, "dilations", dilations, rank) ||
      !CheckLength(builder, "pads", pads, 2 * rank)) {
    return window;
  }
  const auto at = [](const Dims& list, int64_t i, int64_t fallback) {
    return list.empty() ? fallback : list[i];
  };
  for (int64_t i = 0; i < rank; ++i) {
    window.axes.push_back({at(sizes, i, 1), at(strides, i, 1), at(dilations, i, 1), at(pads, i, 0),
                           at(pads, rank + i, 0)});
  }
  if (!CheckWindow(builder, window)) window.axes.clear();
  return window;
}

Window WindowAttributes::Over(Value x) const {
  Window window = Explicit(x);
  for (int i = 0; i < window.rank() && pads_to_same(); ++i) {
    WindowAxis& axis = window.axes[i];
    const int64_t length = x.shape()[i + 2];
    const int64_t covered = (CeilDiv(length, axis.stride) - 1) * axis.stride + axis.extent();
    SplitPadding(std::max<int64_t>(covered - length, 0), axis);
  }
  return window;
}

void WindowAttributes::SplitPadding(int64_t total, WindowAxis& axis) const {
  const int64_t shared = std::max<int64_t>(total, 0);
  axis.pad_before = auto_pad == "SAME_UPPER" ? shared / 2 : shared - shared / 2;
  axis.pad_after = total - axis.pad_before;
}

Dims ReadSizes(NodeReader& node, const std::string& name, int64_t least) {
  Dims list = node.Optional<Dims>(name).value_or(Dims());
  for (const int64_t number : list) {
    if (number >= least && number <= kMaxElements) continue;
    node.Invalid("attribute '", name, "' must hold sizes from ", least, " to ", kMaxElements,
                 ", not ", number);
  }
  return list;
}

bool CheckLength(Builder& builder, const char* name, DimSpan list, int64_t count) {
  if (!list.empty() && std::ssize(list) != count) {
    builder.Invalid(name, " must have ", count, " numbers for this input, not ", list.size());
  }
  return builder.ok();
}

bool CheckIsImage(Value x) {
  if (x.rank() < 3) x.builder().Invalid("the input must have rank 3 or more, not ", x.rank());
  return x.builder().ok();
}

Value PerChannel(const char* name, Value list, int64_t channels) {
  if (list.shape() == Dims{channels}) return list;
  return list.builder().Invalid(name, " must have a number for each of ", channels,
                                " channels, not shape ", ToString(list.shape()));
}

}  // namespace gradwire
