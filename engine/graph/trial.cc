#include "engine/graph/trial.h"

#include "engine/graph/specialize.h"

namespace gradwire {
namespace {

// Empty if the rank is open.
std::optional<TensorType> TypeAt(const Graph& graph, TensorId source, int64_t open_size) {
  const Graph::TensorInfo& info = graph.tensor(source);
  if (info.kind == Graph::TensorInfo::Kind::kWeight) return graph.weights()[info.index].type;
  const TensorSpec& spec = graph.inputs()[info.index];
  if (spec.is_sparse) return TensorType{spec.dtype, {open_size}};
  if (!spec.shape) return std::nullopt;
  TensorType type{spec.dtype, {}};
  for (const DimSpec& dim : *spec.shape) {
    type.shape.push_back(dim.size == DimSpec::kAny ? open_size : dim.size);
  }
  return type;
}

absl::Status TryAt(const Graph& graph, const Segment& segment, int64_t open_size) {
  std::vector<TensorType> types;
  for (const TensorId source : segment.inputs) {
    const std::optional<TensorType> type = TypeAt(graph, source, open_size);
    if (!type) return absl::OkStatus();
    GW_RETURN_IF_ERROR(Within(CheckShape(type->shape), "input '", graph.tensor(source).name, "'"));
    types.push_back(*type);
  }
  GW_ASSIGN_OR_RETURN(const Routine routine, Specialize(graph, segment, types, {}));

  absl::flat_hash_map<TensorId, DType> computed;
  for (size_t i = 0; i < segment.outputs.size(); ++i) {
    computed[segment.outputs[i]] = (*routine.program)[routine.ValueOf(i)].type.dtype;
  }
  for (const TensorSpec& output : graph.outputs()) {
    const auto found = computed.find(graph.Find(output.name));
    if (found == computed.end() || found->second == output.dtype) continue;
    return InvalidArgument("output '", output.name, "' is declared as ", Name(output.dtype),
                           " but computed as ", Name(found->second));
  }
  return absl::OkStatus();
}

absl::string_view Fault(const absl::Status& status) {
  return status.message().substr(0, status.message().find(kBeforeNodeInputs));
}

}  // namespace

absl::Status TrySpecializing(const Graph& graph) {
  const Route route = FindRoute(graph, graph.OutputIds());
  const Segment& first = route.segments.front();
  if (first.is_control || !first.known.empty()) return absl::OkStatus();
  const absl::Status status = TryAt(graph, first, 2);
  for (const int64_t open_size : {1, 1009}) {
    if (status.ok() || Fault(TryAt(graph, first, open_size)) != Fault(status))
      return absl::OkStatus();
  }
  return status;
}

}  // namespace gradwire
