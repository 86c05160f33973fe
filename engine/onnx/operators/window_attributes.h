// The attributes that convolutions and pools share.
#pragma once

#include <cstdint>
#include <string>

#include "engine/onnx/node_reader.h"
#include "engine/program/window.h"

namespace gradwire {

// A list that is empty has its default along every axis.
struct WindowAttributes {
  // Reads the kernel's shape, the strides and the pads.
  explicit WindowAttributes(NodeReader& node);
  // Reads `auto_pad` and, from the opset that brought them, the dilations.
  void ReadPlacement(NodeReader& node, int64_t dilations_since);

  // The window with its explicit padding, for an input `x`. It has no axes if the builder fails.
  Window Explicit(Value x) const;
  // The same, with the padding that `auto_pad` asks for.
  Window Over(Value x) const;

  bool pads_to_same() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }
  // Shares out `total` between the two ends of an axis. A negative one all goes at the far end.
  void SplitPadding(int64_t total, WindowAxis& axis) const;

  Dims sizes;
  Dims strides;
  Dims pads;
  Dims dilations;
  std::string auto_pad;
  int64_t groups = 1;
};

// Empty if the node lacks the attribute. Every number must be a size, and at least `least`.
Dims ReadSizes(NodeReader& node, const std::string& name, int64_t least);

// Fails the builder unless `list` is empty or has `count` numbers.
bool CheckLength(Builder& builder, const char* name, DimSpan list, int64_t count);

// Fails the builder unless `x` has a batch axis, a channel axis and a spatial axis.
bool CheckIsImage(Value x);

// `list`, which must have a number for each channel.
Value PerChannel(const char* name, Value list, int64_t channels);

}  // namespace gradwire
