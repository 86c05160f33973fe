#include "engine/train/edits.h"

#include <map>
#include <ranges>

#include "engine/train/optimizer.h"
#include "engine/train/working_copy.h"

namespace gradwire {
namespace {

// By the index of each one's weight. `what` is "value" or "gradient".
absl::StatusOr<std::map<int32_t, Tensor>> ByWeight(Engine& engine, const Graph& graph,
                                                   absl::Span<const NamedTensor> tensors,
                                                   const char* what) {
  if (tensors.empty()) return InvalidArgument("no ", what, " is given");
  std::map<int32_t, Tensor> found;
  for (const auto& [name, tensor] : tensors) {
    GW_ASSIGN_OR_RETURN(const int index, graph.WeightIndex(name));
    const auto invalid = [&](const auto&... why) {
      return InvalidArgument("the ", what, " of weight '", name, "' ", why...);
    };
    const TensorType& type = graph.weights()[index].type;
    if (tensor.type() != type) {
      return invalid("must be ", ToString(type), ", not ", ToString(tensor.type()));
    }
    if (!found.emplace(index, tensor).second) return invalid("is given twice");
    GW_ASSIGN_OR_RETURN(const bool finite, IsFinite(engine.runtime(), graph, tensor));
    if (!finite) return invalid("is not finite");
  }
  return found;
}

}  // namespace

absl::StatusOr<Trained> WithWeights(Engine& engine, Trained from,
                                    absl::Span<const NamedTensor> weights) {
  GW_ASSIGN_OR_RETURN(const auto given, ByWeight(engine, *from.model.graph, weights, "value"));
  for (const auto& [index, tensor] : given) {
    GW_ASSIGN_OR_RETURN(from.model.weights[index], Tensor::Copy(tensor.type(), tensor.bytes()));
    from.model.weights[index].buffer().Seal();
    if (!from.state.weights.empty()) from.state.weights[index].precise = {};
  }
  return from;
}

absl::StatusOr<Trained> AfterGradients(Engine& engine, Trained from, const Optimizer& optimizer,
                                       absl::Span<const NamedTensor> gradients,
                                       const std::stop_token& stop) {
  GW_RETURN_IF_ERROR(CheckOptimizer(optimizer));
  GW_ASSIGN_OR_RETURN(const auto given, ByWeight(engine, *from.model.graph, gradients, "gradient"));
  StepSpec spec{.graph = from.model.graph,
                .optimizer = optimizer,
                .weights = {std::views::keys(given) | std::ranges::to<std::vector>()},
                .accumulates = true};
  GW_ASSIGN_OR_RETURN(WorkingCopy copy,
                      WorkingCopy::Create(engine.runtime(), std::move(from), std::move(spec)));
  for (size_t i = 0; const Tensor& gradient : std::views::values(given)) {
    GW_RETURN_IF_ERROR(copy.SetGradient(i++, gradient));
  }
  GW_ASSIGN_OR_RETURN(const auto step, copy.Prepare(StepKind::kApply, {}, stop));
  GW_RETURN_IF_ERROR(copy.Run(*step, {}, {}, stop));
  return copy.Snapshot();
}

}  // namespace gradwire
