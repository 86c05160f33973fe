// RNN, GRU and LSTM. Each direction is a node that projects the inputs of all steps at once, and a
// Scan over a cell. A last node joins the directions.
#include <algorithm>
#include <iterator>

#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/gate_activations.h"
#include "engine/onnx/operators/indexing.h"
#include "engine/onnx/operators/layer_common.h"
#include "engine/onnx/operators/parts.h"

namespace gradwire {
namespace {

// The number is that of the gates.
enum class Kind : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };

// The inputs of the operators, and of kStart.
enum RecurrentInput : uint8_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kPeepholes };
// The outputs of kStart, and the inputs of kCell. Only an LSTM has a C, and only a layer with
// sequence lengths a mask. The extra weights are an LSTM's peepholes, or the bias of R in the last
// gate of a GRU that is linear before its reset.
enum Carried : uint8_t { kH, kC, kProjected, kMask, kRecurrent, kExtra, kCarriedCount };

struct Layer {
  Layer(NodeReader& node, Kind layer_kind)
      : kind(layer_kind),
        direction(node.Choice("direction", {"forward", "reverse", "bidirectional"})),
        hidden(node.Optional<int64_t>("hidden_size")),
        clip(node.Optional<float>("clip")),
        batch_first(node.opset() >= 14 && node.Flag("layout", false)),
        linear_before_reset(kind == Kind::kGru && node.Flag("linear_before_reset", false)),
        couples_gates(kind == Kind::kLstm && node.Flag("input_forget", false)) {
    Strings defaults = {"Tanh"};
    if (kind != Kind::kRnn) defaults.insert(defaults.begin(), "Sigmoid");
    if (kind == Kind::kLstm) defaults.emplace_back("Tanh");
    activations = ReadGateActivations(node, defaults, directions());
    if (clip && !(*clip > 0)) node.Invalid("attribute 'clip' must be positive, not ", *clip);
  }

  // From a part of the expansion, which has the layer's attributes and two more.
  explicit Layer(NodeReader& part) : Layer(part, static_cast<Kind>(part.Int("gates", 1))) {
    index = part.Int("index", 0);
  }

  int64_t gates() const { return static_cast<int64_t>(kind); }
  int64_t directions() const { return direction == "bidirectional" ? 2 : 1; }
  int64_t states() const { return kind == Kind::kLstm ? 2 : 1; }

  const GateActivation& activation(int64_t which) const {
    return activations[index * std::ssize(activations) / directions() + which];
  }
  Value Gate(int64_t which, Value x) const {
    if (!clip) return activation(which)(x);
    const Value low = Select(Less(x, -*clip), ScalarLike(x, -*clip), x);
    return activation(which)(Select(Less(*clip, x), ScalarLike(x, *clip), low));
  }

  Kind kind;
  std::string direction;
  std::optional<int64_t> hidden;
  std::optional<float> clip;
  bool batch_first;
  bool linear_before_reset;
  bool couples_gates;
  std::vector<GateActivation> activations;
  int64_t index = 0;  // Of the direction.
};

// The `index`th run of `width` elements along the last axis.
Value Part(Value x, int64_t index, int64_t width) { return Slice(x, -1, index * width, width); }

bool CheckInputs(const Layer& layer, const NodeInputs& in) {
  if (!RequireRank(in, kX, "X", 3) || !RequireRank(in, kR, "R", 3)) return false;
  const int64_t hidden = in[kR].shape()[2];
  if (const int64_t stated = layer.hidden.value_or(hidden); stated != hidden) {
    in.builder.Invalid("attribute 'hidden_size' is ", stated, ", but R has ", hidden, " columns");
  }
  const int64_t directions = layer.directions();
  const int64_t width = layer.gates() * hidden;
  const int64_t batch = in[kX].shape()[layer.batch_first ? 0 : 1];
  const Dims state =
      layer.batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  if (in.has(kLengths) &&
      (!IsInteger(in[kLengths].dtype()) || in[kLengths].shape() != Dims{batch})) {
    in.builder.Invalid("sequence_lens must hold one integer for each sequence");
  }
  return RequireShape(in, kW, "W", {directions, width, in[kX].shape()[2]}) &&
         RequireShape(in, kR, "R", {directions, width, hidden}) &&
         RequireShape(in, kB, "B", {directions, 2 * width}) &&
         RequireShape(in, kInitialH, "initial_h", state) &&
         RequireShape(in, kInitialC, "initial_c", state) &&
         RequireShape(in, kPeepholes, "P", {directions, 3 * hidden});
}

// [steps, batch, 1]: whether a sequence lasts to a step.
Value StepMask(Value lengths, int64_t steps) {
  return Less(Ramp(lengths.builder(), DType::kInt64, steps, 3),
              Reshape(CheckedOffsets(lengths, steps + 1), {lengths.size(), 1}));
}

Lowered Start(const Layer& layer, const NodeInputs& in) {
  if (!CheckInputs(layer, in)) return in[kX];
  const Value x = Widened(layer.batch_first ? Transpose(in[kX], {1, 0, 2}) : in[kX]);
  const int64_t batch = x.shape()[1];
  const int64_t hidden = in[kR].shape()[2];
  const int64_t width = layer.gates() * hidden;
  // This direction's share of an input, or zeros if there is none.
  const auto own = [&](RecurrentInput input, const Dims& shape, int64_t axis = 0) {
    if (!in.has(input)) return Full(in.builder, {x.dtype(), shape}, 0);
    return Reshape(Widened(Slice(in[input], axis, layer.index, 1)), shape);
  };
  Values carried(kCarriedCount, x);
  carried[kH] = own(kInitialH, {batch, hidden}, layer.batch_first ? 1 : 0);
  carried[kC] = own(kInitialC, {batch, hidden}, layer.batch_first ? 1 : 0);
  if (in.has(kLengths)) carried[kMask] = StepMask(in[kLengths], x.shape()[0]);
  // In this order, a product with a few rows reads it in place.
  carried[kRecurrent] = Transpose(own(kR, {width, hidden}), {1, 0});
  carried[kExtra] = own(kPeepholes, {3 * hidden});

  const Value biases = own(kB, {2 * width});
  Value recurrent_bias = Part(biases, 1, width);
  if (layer.linear_before_reset) {
    carried[kExtra] = Part(recurrent_bias, 2, hidden);
    recurrent_bias = Concat(
        {Part(recurrent_bias, 0, 2 * hidden), Full(in.builder, {x.dtype(), {hidden}}, 0)}, 0);
  }
  carried[kProjected] = MatMul(x, own(kW, {width, x.shape()[2]}), false, true) +
                        (Part(biases, 0, width) + recurrent_bias);
  return carried;
}

Values GruStep(const Layer& layer, const NodeInputs& in) {
  const Value h = in[kH];
  const int64_t hidden = h.shape()[1];
  const Value r = in[kRecurrent];
  const Value product = MatMul(h, layer.linear_before_reset ? r : Part(r, 0, 2 * hidden));
  const auto gate = [&](int64_t i) {
    return layer.Gate(0, Part(in[kProjected], i, hidden) + Part(product, i, hidden));
  };
  const Value update = gate(0);
  const Value reset = gate(1);
  const Value remembered = layer.linear_before_reset
                               ? reset * (Part(product, 2, hidden) + in[kExtra])
                               : MatMul(reset * h, Part(r, 2, hidden));
  const Value candidate = layer.Gate(1, Part(in[kProjected], 2, hidden) + remembered);
  return {(1 - update) * candidate + update * h};
}

// The gates are in the order input, output, forget, cell.
Values LstmStep(const Layer& layer, const NodeInputs& in) {
  const int64_t hidden = in[kH].shape()[1];
  const Value sums = MatMul(in[kH], in[kRecurrent]) + in[kProjected];
  const auto gate = [&](int64_t i, Value c) {
    const Value sum = Part(sums, i, hidden);
    return layer.Gate(0, in.has(kExtra) ? sum + Part(in[kExtra], i, hidden) * c : sum);
  };
  const Value input = gate(0, in[kC]);
  const Value forget = layer.couples_gates ? 1 - input : gate(2, in[kC]);
  const Value c = forget * in[kC] + input * layer.Gate(1, Part(sums, 3, hidden));
  return {gate(1, c) * layer.activation(2)(c), c};
}

Values Step(const Layer& layer, const NodeInputs& in) {
  if (layer.kind == Kind::kGru) return GruStep(layer, in);
  if (layer.kind == Kind::kLstm) return LstmStep(layer, in);
  return {layer.Gate(0, MatMul(in[kH], in[kRecurrent]) + in[kProjected])};
}

// -> (the next states, the step's output). A sequence that is over keeps its states and gives 0.
Lowered Cell(const Layer& layer, const NodeInputs& given) {
  NodeInputs in = given;
  if (layer.states() == 1) in.values.insert(in.values.begin() + kC, Value());
  Values results = Step(layer, in);
  results.push_back(results[kH]);
  for (int64_t i = 0; i <= layer.states() && in.has(kMask); ++i) {
    results[i] = Select(in[kMask], results[i], i < layer.states() ? in[i] : ScalarLike(in[kH], 0));
  }
  return results;
}

// (X, then the states and outputs of each direction) -> (Y, Y_h, Y_c)
Lowered Finish(const Layer& layer, const NodeInputs& in) {
  const auto joined = [&](int64_t which, int64_t axis) {
    Values parts;
    for (int64_t direction = 0; direction < layer.directions(); ++direction) {
      const Value part = in[1 + direction * (layer.states() + 1) + which];
      Dims shape = part.shape();
      shape.insert(shape.begin() + axis, 1);
      parts.push_back(Reshape(part, shape));
    }
    return Cast(Concat(parts, axis), in[0].dtype());
  };
  const Value y = joined(layer.states(), 1);
  Values outputs = {layer.batch_first ? Transpose(y, {2, 0, 1, 3}) : y};
  for (int64_t state = 0; state < layer.states(); ++state) {
    outputs.push_back(joined(state, layer.batch_first ? 1 : 0));
  }
  return outputs;
}

template <Lowered (*kLower)(const Layer&, const NodeInputs&)>
Lowering ReadPart(NodeReader& part) {
  return [layer = Layer(part)](const NodeInputs& in) { return kLower(layer, in); };
}

const Operator kStart = {.name = "RecurrentStart",
                         .read = ReadPart<Start>,
                         .inputs = {3, 8},
                         .outputs = {1, kCarriedCount},
                         .takes = Takes::kFloats,
                         .weight_inputs = {kW, kR, kB, kPeepholes},
                         .fixed_inputs = {kInitialH, kInitialC}};
const Operator kCell = {.name = "RecurrentCell",
                        .read = ReadPart<Cell>,
                        .inputs = {1, kCarriedCount},
                        .outputs = {2, 3}};
const Operator kFinish = {
    .name = "RecurrentFinish", .read = ReadPart<Finish>, .inputs = {3, 7}, .outputs = {0, 3}};

template <Kind kKind>
absl::Status Expand(const OnnxNode& node, UniqueNames& names, std::vector<OnnxNode>& parts) {
  NodeReader reader(node);
  const Layer layer(reader, kKind);
  GW_RETURN_IF_ERROR(reader.Finish());
  Expansion expansion(node, names, parts);
  Attributes attributes = node.attributes;
  attributes["gates"] = layer.gates();
  Strings results = {node.inputs[kX]};
  for (int64_t index = 0; index < layer.directions(); ++index) {
    attributes["index"] = index;
    Strings carried = expansion.Fresh(kCarriedCount);
    if (layer.states() == 1) carried[kC].clear();
    if (!reader.has_input(kLengths)) carried[kMask].clear();
    if (!reader.has_input(kPeepholes) && !layer.linear_before_reset) carried[kExtra].clear();
    expansion.Add(kStart, node.inputs, carried, attributes);
    std::ranges::move(expansion.Scan({.cell = kCell,
                                      .attributes = attributes,
                                      .states = {carried.begin(), carried.begin() + layer.states()},
                                      .sequences = {carried[kProjected], carried[kMask]},
                                      .constants = {carried[kRecurrent], carried[kExtra]},
                                      .stacked = 1,
                                      .reverse = index == 1 || layer.direction == "reverse"}),
                      std::back_inserter(results));
  }
  expansion.Add(kFinish, std::move(results), node.outputs, std::move(attributes));
  return absl::OkStatus();
}

}  // namespace

std::vector<Operator> RecurrentOperators() {
  return {
      {.name = "GRU", .inputs = {3, 6}, .outputs = {0, 2}, .expand = Expand<Kind::kGru>},
      {.name = "LSTM", .inputs = {3, 8}, .outputs = {0, 3}, .expand = Expand<Kind::kLstm>},
      {.name = "RNN", .inputs = {3, 6}, .outputs = {0, 2}, .expand = Expand<Kind::kRnn>},
  };
}

}  // namespace gradwire
