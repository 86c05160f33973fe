#include "engine/graph/trial.h"

#include <algorithm>
#include <utility>

#include "engine/graph/specialize.h"

namespace gradwire {
namespace {

// Sizes for the open axes, in the order in which their symbols first appear.
class StandIns {
 public:
  StandIns(int64_t first, int64_t step) : next_(first), step_(step) {}

  int64_t SizeOf(const DimSpec& dim) {
    if (dim.size != DimSpec::kAny) return dim.size;
    const int64_t fresh = std::exchange(next_, std::max<int64_t>(next_ + step_, 1));
    return dim.symbol.empty() ? fresh : sizes_.try_emplace(dim.symbol, fresh).first->second;
  }

 private:
  int64_t next_;
  int64_t step_;
  absl::flat_hash_map<std::string, int64_t> sizes_;
};

// Empty if the rank is open.
std::optional<TensorType> TypeAt(const Graph& graph, TensorId source, StandIns& sizes) {
  const Graph::TensorInfo& info = graph.tensor(source);
  if (info.kind == Graph::TensorInfo::Kind::kWeight) return graph.weights()[info.index].type;
  const TensorSpec& spec = graph.inputs()[info.index];
  if (spec.is_sparse) return TensorType{spec.dtype, {sizes.SizeOf({})}};
  if (!spec.shape) return std::nullopt;
  TensorType type{spec.dtype, {}};
  for (const DimSpec& dim : *spec.shape) type.shape.push_back(sizes.SizeOf(dim));
  return type;
}

absl::Status TryAt(const Graph& graph, const Segment& segment, StandIns sizes) {
  std::vector<TensorType> types;
  for (const TensorId source : segment.inputs) {
    const std::optional<TensorType> type = TypeAt(graph, source, sizes);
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
  absl::Status status = TryAt(graph, first, {2, 0});
  if (status.ok()) return status;
  // All 1, all prime, all with many divisors, then rising and falling from axis to axis.
  for (const StandIns& sizes : {StandIns(1, 0), StandIns(1009, 0), StandIns(960, 0),
                                StandIns(32, 32), StandIns(448, -32)}) {
    const absl::Status other = TryAt(graph, first, sizes);
    if (other.ok() || Fault(other) != Fault(status)) return absl::OkStatus();
  }
  return status;
}

}  // namespace gradwire
