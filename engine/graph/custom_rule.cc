#include "engine/graph/custom_rule.h"

#include "engine/autodiff/linearize.h"
#include "engine/graph/specialize.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

// (inputs, cotangents) -> a cotangent for each input
absl::StatusOr<ProgramPtr> BackwardProgram(const Subgraph& backward, ValueSpan inputs,
                                           ValueSpan outputs) {
  const Graph& graph = *backward.graph;
  const Route& route = backward.route;
  if (graph.inputs().size() != inputs.size() + outputs.size() ||
      graph.outputs().size() != inputs.size()) {
    return InvalidArgument("it must take ", inputs.size(), " inputs and ", outputs.size(),
                           " cotangents and return ", inputs.size(), " cotangents");
  }
  const Segment& segment = route.segments[0];
  if (route.segments.size() > 1 || segment.is_control || !segment.known.empty()) {
    return absl::UnimplementedError("it has control flow, or a shape that depends on data");
  }
  Builder builder;
  Values values(graph.tensor_count());  // Inputs have the first ids.
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    values[i] = builder.Input((i < inputs.size() ? inputs[i] : outputs[i - inputs.size()]).type());
  }
  const Values arguments = Pick(values, segment.inputs);
  std::vector<TensorType> types;
  for (const Value argument : arguments) types.push_back(argument.type());
  GW_ASSIGN_OR_RETURN(const Routine routine, Specialize(graph, segment, types, {}));
  const Values results = builder.Inline(routine, arguments);
  for (size_t i = 0; i < results.size(); ++i) values[segment.outputs[i]] = results[i];
  Values cotangents = Pick(values, route.targets);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!IsFloat(inputs[i].dtype())) cotangents[i] = Full(builder, inputs[i].type(), 0);
    if (cotangents[i].type() == inputs[i].type()) continue;
    return InvalidArgument("its result ", i, " must be ", ToString(inputs[i].type()), ", not ",
                           ToString(cotangents[i].type()));
  }
  GW_ASSIGN_OR_RETURN(ProgramPtr program, builder.Build(cotangents));
  GW_RETURN_IF_ERROR(Within(CheckLinear(*program, inputs.size()),
                            "as a derivative, it may only scale and add its cotangents"));
  return program;
}

// The backward function is linear in its cotangents, and its transpose there is the JVP.
absl::StatusOr<ProgramPtr> RuleFor(const Program& backward, ValueSpan inputs, ValueSpan outputs,
                                   size_t output) {
  Builder builder;
  Values point;
  Values tangents;
  for (const Value input : inputs) point.push_back(builder.Input(input.type()));
  for (const Value input : inputs) {
    const Value tangent = builder.Input(input.type());
    tangents.push_back(IsFloat(input.dtype()) ? tangent : Value());
  }
  for (const Value each : outputs) point.push_back(Full(builder, each.type(), 0));
  return builder.Build(
      Vjp(builder, backward, point, {static_cast<int32_t>(inputs.size() + output)}, tangents));
}

}  // namespace

Values WithBackward(const Subgraph& backward, ValueSpan inputs, ValueSpan outputs) {
  Builder& builder = outputs[0].builder();
  Values results(outputs.begin(), outputs.end());
  const auto attach = [&]() -> absl::Status {
    GW_ASSIGN_OR_RETURN(const ProgramPtr program, BackwardProgram(backward, inputs, outputs));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!IsFloat(results[i].dtype())) continue;
      GW_ASSIGN_OR_RETURN(ProgramPtr rule, RuleFor(*program, inputs, outputs, i));
      Values operands = {results[i]};
      operands.append_range(inputs);
      results[i] = builder.Override(operands, std::move(rule));
    }
    return absl::OkStatus();
  };
  builder.Fail(Within(attach(), "the backward function"));
  return results;
}

}  // namespace gradwire
