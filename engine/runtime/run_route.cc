#include "engine/runtime/run_route.h"

#include "engine/graph/specialize.h"

namespace gradwire {

absl::StatusOr<Vars> RunRoute(Level& level, const Graph& graph, const Route& route,
                              VarSpan sources) {
  Vars values(graph.tensor_count());
  for (size_t i = 0; i < route.sources.size(); ++i) values[route.sources[i]] = sources[i];
  for (const Segment& segment : route.segments) {
    const Vars arguments = Pick(values, segment.inputs);
    CacheKey key("segment", segment.id);
    std::vector<TensorType> types;
    for (const Var& argument : arguments) key.Add(types.emplace_back(argument.type()));
    std::vector<Tensor> known;
    for (const TensorId id : segment.known) {
      if (values[id].type().size() > kMaxKnownElements) {
        return InvalidArgument("'", graph.tensor(id).name,
                               "' is too large to be a shape or a list of axes");
      }
      // A copy, as a cached program may keep it and the caller's memory is only lent.
      const Tensor& lent = *values[id].tensor();
      GW_ASSIGN_OR_RETURN(known.emplace_back(), Tensor::Copy(lent.type(), lent.bytes()));
      key.Add(lent.bytes());
    }
    const auto specialize = [&] { return Specialize(graph, segment, types, known); };
    GW_ASSIGN_OR_RETURN(const ProgramPtr program, level.Memoize(key, specialize));
    GW_ASSIGN_OR_RETURN(Vars results, level.Run(program, arguments));
    for (size_t i = 0; i < results.size(); ++i) values[segment.outputs[i]] = std::move(results[i]);
  }
  return Pick(values, route.targets);
}

}  // namespace gradwire
