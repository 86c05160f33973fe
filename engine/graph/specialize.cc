#include "engine/graph/specialize.h"

#include "engine/cpu/cpu_device.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

absl::Status NodeError(const absl::Status& fault, const Node& node, const Values& inputs) {
  std::string message = absl::StrCat(node.label, ": ", fault.message());
  absl::string_view separator = kBeforeNodeInputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    absl::StrAppend(&message, std::exchange(separator, ", "), "'", node.inputs[i], "' ",
                    ToString(inputs[i].type()));
  }
  return {fault.code(), message};
}

class Specializer {
 public:
  explicit Specializer(const Graph& graph) : graph_(graph) {}

  absl::StatusOr<Routine> Run(const Segment& segment, absl::Span<const TensorType> types,
                              absl::Span<const Tensor> known) {
    for (size_t i = 0; i < types.size(); ++i) values_[segment.inputs[i]] = builder_.Input(types[i]);
    for (size_t i = 0; i < known.size(); ++i) known_[segment.known[i]] = known[i];
    for (const auto [index, offset_tensor] : segment.steps) {
      if (offset_tensor != kNoTensor) {
        const Value sum = ValueOf(offset_tensor) + ValueOf(OffsetId(graph_, offset_tensor));
        values_[offset_tensor] = sum;
        continue;
      }
      const Node& node = graph_.nodes()[index];
      NodeInputs inputs{builder_};
      for (const std::string& name : node.inputs)
        inputs.values.push_back(ValueOf(graph_.Find(name)));
      if (const absl::Status status = Lower(node, inputs); !status.ok()) {
        return NodeError(status, node, inputs.values);
      }
    }
    Values outputs;
    for (const TensorId id : segment.outputs) outputs.push_back(ValueOf(id));
    return builder_.BuildRoutine(outputs);
  }

 private:
  Value ValueOf(TensorId id) {
    if (id == kNoTensor) return {};
    Value& value = values_[id];
    if (!value) value = builder_.Constant(graph_.constants()[graph_.tensor(id).index].tensor);
    return value;
  }

  absl::Status Lower(const Node& node, NodeInputs& inputs) {
    inputs.known.resize(inputs.values.size());
    for (const int position : node.known_inputs) {
      if (!inputs.has(position)) continue;
      const TensorId id = graph_.Find(node.inputs[position]);
      if (!known_.contains(id)) {
        GW_ASSIGN_OR_RETURN(const Tensor folded, Fold(inputs[position]));
        known_[id] = folded;
        values_[id] = builder_.Constant(folded);  // So that the next fold starts from here.
      }
      inputs.known[position] = known_[id];
    }
    builder_.set_origin(std::make_shared<const std::string>(node.label));
    const Values results = node.lower(inputs);
    GW_RETURN_IF_ERROR(builder_.status());
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size() || !results[i]) return InvalidArgument("it has no output ", i);
      values_[graph_.Find(node.outputs[i])] = results[i];
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  Builder builder_;
  absl::flat_hash_map<TensorId, Value> values_;
  absl::flat_hash_map<TensorId, Tensor> known_;
};

}  // namespace

absl::StatusOr<Tensor> Fold(Value value) {
  constexpr int64_t kMaxBytes = int64_t{64} << 20;
  constexpr double kMaxNanoseconds = 1e8;
  if (value.size() > kMaxKnownElements) {
    return InvalidArgument("a shape or list of axes has ", value.size(), " elements");
  }
  if (value.op() == Op::kConstant) return value.instruction().constant;
  static auto* const host = new cpu::CpuDevice(1);
  GW_ASSIGN_OR_RETURN(ProgramPtr program, value.builder().Extract({}, {value}));
  GW_ASSIGN_OR_RETURN(const auto plan, host->Compile(std::move(program), {}));
  if (plan->cost().run_bytes > kMaxBytes || plan->cost().nanoseconds > kMaxNanoseconds) {
    return absl::ResourceExhaustedError("a shape takes too much work to compute");
  }
  Tensor result;
  GW_RETURN_IF_ERROR(plan->Run({}, absl::MakeSpan(&result, 1), {}));
  return result;
}

absl::StatusOr<Routine> Specialize(const Graph& graph, const Segment& segment,
                                   absl::Span<const TensorType> types,
                                   absl::Span<const Tensor> known) {
  return Specializer(graph).Run(segment, types, known);
}

}  // namespace gradwire
