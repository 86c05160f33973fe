// Conv, ConvTranspose and CausalConvWithState.
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/window_attributes.h"

namespace gradwire {
namespace {

WindowAttributes ReadAttributes(NodeReader& node) {
  WindowAttributes attributes(node);
  attributes.ReadPlacement(node, 1);
  attributes.groups = node.Int("group", 1);
  return attributes;
}

// The kernel's shape may be left to the weights.
WindowAttributes SizedBy(WindowAttributes attributes, const NodeInputs& in) {
  if (in[1].rank() != in[0].rank()) {
    in.builder.Invalid("the input has rank ", in[0].rank(), ", but the weights have rank ",
                       in[1].rank());
  } else if (attributes.sizes.empty() && CheckIsImage(in[1])) {
    attributes.sizes.assign(in[1].shape().begin() + 2, in[1].shape().end());
  }
  return attributes;
}

Value WithBias(Value y, const NodeInputs& in) {
  if (!in.has(2) || !in.builder.ok()) return y;
  return ChannelsFirst(ChannelsLast(y) + PerChannel("the bias", in[2], y.shape()[1]));
}

Lowering ReadConv(NodeReader& node) {
  return [attributes = ReadAttributes(node)](const NodeInputs& in) {
    return WithBias(Convolution(in[0], in[1], SizedBy(attributes, in).Over(in[0])), in);
  };
}

Lowering ReadConvTranspose(NodeReader& node) {
  const WindowAttributes attributes = ReadAttributes(node);
  const Dims extra = ReadSizes(node, "output_padding", 0);
  const Dims output_shape = ReadSizes(node, "output_shape", 0);
  return [=](const NodeInputs& in) {
    Window window = SizedBy(attributes, in).Explicit(in[0]);
    // Some exporters write the batch and the channels too.
    const DimSpan lengths =
        DimSpan(output_shape).subspan(std::ssize(output_shape) == window.rank() + 2 ? 2 : 0);
    CheckLength(in.builder, "output_padding", extra, window.rank());
    CheckLength(in.builder, "output_shape", lengths, window.rank());
    for (int i = 0; i < window.rank() && in.builder.ok(); ++i) {
      WindowAxis& axis = window.axes[i];
      const int64_t places = in[0].shape()[i + 2];
      const int64_t added = extra.empty() ? 0 : extra[i];
      if (!lengths.empty() || attributes.pads_to_same()) {
        const int64_t length = lengths.empty() ? places * axis.stride : lengths[i];
        attributes.SplitPadding((places - 1) * axis.stride + axis.extent() + added - length, axis);
      }
      axis.pad_after -= added;
    }
    return WithBias(TransposedConvolution(in[0], in[1], window), in);
  };
}

// A depthwise convolution of the input, after the samples that came just before it.
Lowering ReadCausalConv(NodeReader& node) {
  const bool activates = node.Choice("activation", {"none", "silu", "swish"}) != "none";
  const int64_t dilation = node.opset() >= 29 ? node.Int("dilation", 1) : 1;
  return [=](const NodeInputs& in) -> Lowered {
    const Value x = in[0];
    if (x.rank() != 3 || in[1].rank() != 3 || in[1].shape()[0] != x.shape()[1]) {
      return in.builder.Invalid("the input and the weights must have rank 3 and the same channels");
    }
    const Window window{{{.size = in[1].shape()[2], .dilation = dilation}}, x.shape()[1]};
    if (!CheckWindow(in.builder, window)) return x;
    const int64_t history = window.axes[0].extent() - 1;
    if (in.has(3) && (in[3].rank() != 3 || in[3].shape()[2] != history)) {
      return in.builder.Invalid("past_state must hold ", history, " samples of each channel");
    }
    const Value past =
        in.has(3) ? in[3] : Full(in.builder, {x.dtype(), {x.shape()[0], x.shape()[1], history}}, 0);
    const Value samples = Concat({past, x}, 2);
    const Value y = x.size() == 0 ? x : WithBias(Convolution(samples, in[1], window), in);
    return Values{activates ? y * Sigmoid(y) : y, Slice(samples, 2, x.shape()[2], history)};
  };
}

}  // namespace

std::vector<Operator> ConvolutionOperators() {
  return {
      {.name = "CausalConvWithState",
       .read = ReadCausalConv,
       .inputs = {2, 4},
       .outputs = {1, 2},
       .takes = Takes::kFloats,
       .weight_inputs = {1, 2},
       .fixed_inputs = {3}},
      {.name = "Conv",
       .read = ReadConv,
       .inputs = {2, 3},
       .takes = Takes::kFloats,
       .weight_inputs = {1, 2},
       .note = "1 to 3 spatial axes, as for ConvTranspose and the pools that slide."},
      {.name = "ConvTranspose",
       .read = ReadConvTranspose,
       .inputs = {2, 3},
       .takes = Takes::kFloats,
       .weight_inputs = {1, 2}},
  };
}

}  // namespace gradwire
