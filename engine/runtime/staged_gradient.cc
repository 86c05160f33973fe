#include "engine/runtime/staged_gradient.h"

#include "engine/runtime/binding.h"
#include "engine/runtime/gradient_call.h"
#include "engine/runtime/runtime.h"
#include "engine/runtime/staging_level.h"

namespace gradwire {

absl::StatusOr<StagedGradient> StageGradient(Engine& engine, const Model& model,
                                             const GradientCall& call,
                                             const std::stop_token& stop) {
  const Graph& graph = *model.graph;
  GW_ASSIGN_OR_RETURN(const CallDefinition definition, DefineGradient(model.graph, call));
  GW_ASSIGN_OR_RETURN(const std::vector<Binding> sources,
                      Bind(graph, call.inputs, definition.sources));
  StagedGradient staged{.outputs = definition.results};
  for (size_t i = 1; i < staged.outputs.size(); ++i) {
    staged.outputs[i] += call.kind == GradientCall::Kind::kJvp ? "_tangent" : "_grad";
  }

  std::vector<TensorType> types;
  const auto add = [&](std::string name, const Tensor& tensor, bool is_weight) {
    types.push_back(tensor.type());
    staged.inputs.push_back({std::move(name), is_weight ? tensor : Tensor()});
  };
  for (size_t i = 0; i < sources.size(); ++i) {
    add(graph.tensor(definition.sources[i]).name, sources[i].Of(model, call.inputs),
        sources[i].is_weight);
  }
  for (const auto& [name, tangent] : call.tangents) add(name + "_tangent", tangent, false);
  if (call.cotangent) add(staged.outputs[0] + "_cotangent", call.cotangent, false);

  const absl::StatusOr<Routine> routine =
      StagingLevel::Stage(engine.runtime().NewContext(graph.id(), stop), definition.body, types);
  if (IsNeedsData(routine.status())) {
    return absl::FailedPreconditionError(
        "the derivative is not one straight-line program: the graph has a long loop, or data "
        "decides a branch, a loop or a shape");
  }
  GW_RETURN_IF_ERROR(routine.status());
  staged.program = routine->ToProgram();
  return staged;
}

}  // namespace gradwire
