// Operators that move a tensor's elements to other places.
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/indexing.h"

namespace gradwire {
namespace {

// The squares of pixels that DepthToSpace and SpaceToDepth exchange for channels.
struct Blocks {
  explicit Blocks(NodeReader& node)
      : side(node.Required<int64_t>("blocksize")),
        channel_first(node.Choice("mode", {"DCR", "CRD"}) == "CRD") {
    constexpr int64_t kMaxSide = int64_t{1} << 20;
    if (side < 1 || side > kMaxSide) {
      node.Invalid("attribute 'blocksize' must be from 1 to ", kMaxSide, ", not ", side);
    }
  }

  int64_t side;
  bool channel_first;  // Whether the place in a block changes faster than the channel.
};

Value NotAnImage(Value x) { return x.builder().Invalid("the rank must be 4, not ", x.rank()); }

Lowering ReadDepthToSpace(NodeReader& node) {
  return [blocks = Blocks(node)](const NodeInputs& in) {
    const Value x = in[0];
    if (x.rank() != 4) return NotAnImage(x);
    const int64_t side = blocks.side;
    const Dims& shape = x.shape();
    if (shape[1] % (side * side) != 0) {
      return in.builder.Invalid(shape[1], " channels do not make blocks of side ", side);
    }
    const int64_t channels = shape[1] / (side * side);
    const Value pixels =
        blocks.channel_first
            ? Transpose(Reshape(x, {shape[0], channels, side, side, shape[2], shape[3]}),
                        {0, 1, 4, 2, 5, 3})
            : Transpose(Reshape(x, {shape[0], side, side, channels, shape[2], shape[3]}),
                        {0, 3, 4, 1, 5, 2});
    return Reshape(pixels, {shape[0], channels, shape[2] * side, shape[3] * side});
  };
}

Lowering ReadSpaceToDepth(NodeReader& node) {
  return [blocks = Blocks(node)](const NodeInputs& in) {
    const Value x = in[0];
    if (x.rank() != 4) return NotAnImage(x);
    const int64_t side = blocks.side;
    const Dims& shape = x.shape();
    if (shape[2] % side != 0 || shape[3] % side != 0) {
      return in.builder.Invalid(shape[2], " by ", shape[3], " pixels do not make blocks of side ",
                                side);
    }
    const int64_t height = shape[2] / side;
    const int64_t width = shape[3] / side;
    const Value pixels = Reshape(x, {shape[0], shape[1], height, side, width, side});
    if (!in.builder.ok()) return pixels;
    const Dims order = blocks.channel_first ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4};
    return Reshape(Transpose(pixels, order), {shape[0], shape[1] * side * side, height, width});
  };
}

Lowering ReadReverseSequence(NodeReader& node) {
  const int64_t batch_axis = node.Int("batch_axis", 1);
  const int64_t time_axis = node.Int("time_axis", 0);
  if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1) {
    node.Invalid("of 'batch_axis' and 'time_axis', one must be 0 and the other 1");
  }
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    if (x.rank() < 2) return in.builder.Invalid("the rank must be 2 or more, not ", x.rank());
    const int64_t batch = x.shape()[batch_axis];
    if (!IsInteger(in[1].dtype()) || in[1].shape() != Dims{batch}) {
      return in.builder.Invalid("sequence_lens must be ", batch, " integers, not ",
                                ToString(in[1].type()));
    }
    const int64_t steps = x.shape()[time_axis];
    const auto along = [](Value list, int64_t axis) {
      return Reshape(list, axis == 0 ? Dims{list.size(), 1} : Dims{1, list.size()});
    };
    const Value length = along(CheckedOffsets(in[1], steps + 1), batch_axis);
    const Value time = along(Iota(in.builder, steps), time_axis);
    const Value sample = along(Iota(in.builder, batch), batch_axis);
    const Value source = Select(Less(time, length), length - 1 - time, time);
    const auto row_length = static_cast<double>(x.shape()[1]);
    const Value rows = time_axis == 0 ? source * row_length + sample : sample * row_length + source;
    return Reshape(Gather(AsMatrix(x, 2), rows, 0), x.shape());
  };
}

}  // namespace

std::vector<Operator> RearrangingOperators() {
  return {
      {.name = "DepthToSpace", .read = ReadDepthToSpace},
      {.name = "ReverseSequence", .read = ReadReverseSequence, .inputs = {2}},
      {.name = "SpaceToDepth", .read = ReadSpaceToDepth},
  };
}

}  // namespace gradwire
