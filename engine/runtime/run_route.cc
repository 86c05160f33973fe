#include "engine/runtime/run_route.h"

#include <algorithm>

#include "engine/graph/specialize.h"
#include "engine/runtime/run_loop.h"
#include "engine/runtime/staging_level.h"
#include "engine/runtime/tape.h"

namespace gradwire {
namespace {

absl::StatusOr<Vars> RunNode(Level& level, const Node& /*node*/, const If& branches,
                             VarSpan inputs) {
  const VarSpan rest = inputs.subspan(1);
  const absl::StatusOr<bool> taken = ReadCondition(inputs[0]);
  if (taken.ok())
    return RunSubgraph(level, *taken ? branches.then_branch : branches.else_branch, rest);
  if (!IsNeedsData(taken.status()) || level.context().mode != CallContext::Mode::kTypesOnly)
    return taken.status();
  // A branch that fails may be the one that is not taken.
  const absl::StatusOr<Vars> one = RunSubgraph(level, branches.then_branch, rest);
  const absl::StatusOr<Vars> other = RunSubgraph(level, branches.else_branch, rest);
  if (!one.ok() && !other.ok()) return one.status();
  if (!one.ok() || !other.ok() || TypesOf(*one) != TypesOf(*other)) return NeedsData();
  return Unknown(level, TypesOf(*one));
}

absl::StatusOr<Vars> RunNode(Level& level, const Node& /*node*/, const Loop& loop, VarSpan inputs) {
  return RunLoop(level, loop, inputs);
}

absl::StatusOr<Vars> RunNode(Level& level, const Node& node, const Gradient& gradient,
                             VarSpan inputs) {
  Tape tape(&level);
  Vars arguments(inputs.begin(), inputs.end());
  Positions wanted;
  for (int32_t i = 0; i < std::ssize(node.outputs); ++i) {
    if (node.outputs[i].empty()) continue;
    GW_RETURN_IF_ERROR(
        CheckDifferentiable(gradient.function.graph->inputs()[i].name, inputs[i].type().dtype));
    arguments[i] = tape.Watch(inputs[i]);
    wanted.push_back(i);
  }
  GW_ASSIGN_OR_RETURN(const Vars y, RunSubgraph(tape, gradient.function, arguments));
  GW_RETURN_IF_ERROR(
      CheckDifferentiable(gradient.function.graph->outputs()[0].name, y[0].type().dtype));
  GW_ASSIGN_OR_RETURN(const Var ones, level.Fill(y[0].type(), 1));
  GW_ASSIGN_OR_RETURN(Vars gradients, tape.Backward(y, {ones}, Pick(arguments, wanted)));
  Vars results(node.outputs.size());
  for (size_t i = 0; i < wanted.size(); ++i) results[wanted[i]] = std::move(gradients[i]);
  return results;
}

absl::StatusOr<Vars> RunControl(Level& level, const Graph& graph, const Segment& segment,
                                const Vars& values) {
  Vars inputs;
  for (const TensorId id : segment.inputs) {
    Var& input = inputs.emplace_back(id == kNoTensor ? Var() : values[id]);
    if (id != kNoTensor && !input) input = Var(graph.constants()[graph.tensor(id).index].tensor);
  }
  const Node& node = graph.nodes()[segment.steps[0].node];
  absl::StatusOr<Vars> results = std::visit(
      [&](const auto& kind) { return RunNode(level, node, kind, inputs); }, node.control->kind);
  if (results.ok() || IsNeedsData(results.status())) return results;
  return Within(results.status(), node.label);
}

absl::StatusOr<Vars> RunProgram(Level& level, const Graph& graph, const Segment& segment,
                                const Vars& values) {
  const Vars arguments = Pick(values, segment.inputs);
  CacheKey key("segment", segment.id);
  for (const Var& argument : arguments) key.Add(argument.type());
  std::vector<Tensor> known;
  for (const TensorId id : segment.known) {
    if (values[id].type().size() > kMaxKnownElements) {
      return InvalidArgument("'", graph.tensor(id).name,
                             "' is too large to be a shape or a list of axes");
    }
    GW_ASSIGN_OR_RETURN(known.emplace_back(), values[id].Read());
    key.Add(known.back().bytes());
  }
  const auto specialize = [&]() -> absl::StatusOr<Routine> {
    // The program may keep one, and the caller's memory is only lent.
    for (Tensor& tensor : known) {
      GW_ASSIGN_OR_RETURN(tensor, Tensor::Copy(tensor.type(), tensor.bytes()));
    }
    return Specialize(graph, segment, TypesOf(arguments), known);
  };
  GW_ASSIGN_OR_RETURN(const auto routine, level.Memoize<Routine>(key, specialize));
  return level.Call(*routine, arguments);
}

absl::StatusOr<Vars> RunSegments(Level& level, const Graph& graph, const Route& route,
                                 VarSpan sources) {
  Vars values(graph.tensor_count());
  for (size_t i = 0; i < route.sources.size(); ++i) {
    if (IsOffset(graph, route.sources[i])) values.resize(size_t{2} * graph.tensor_count());
    values[route.sources[i]] = sources[i];
  }
  for (const Segment& segment : route.segments) {
    GW_ASSIGN_OR_RETURN(Vars results, (segment.is_control ? RunControl : RunProgram)(
                                          level, graph, segment, values));
    for (size_t i = 0; i < segment.outputs.size(); ++i) {
      if (segment.outputs[i] != kNoTensor) values[segment.outputs[i]] = std::move(results[i]);
    }
  }
  return Pick(values, route.targets);
}

// A route as one program, unless the data decides what it does.
struct JoinedRoute {
  std::optional<Routine> routine;

  int64_t Footprint() const { return routine ? routine->Footprint() : 0; }
};

bool HasGradientNode(const Graph& graph, const Route& route) {
  return std::ranges::any_of(route.segments, [&](const Segment& segment) {
    return segment.is_control &&
           std::holds_alternative<Gradient>(graph.nodes()[segment.steps[0].node].control->kind);
  });
}

}  // namespace

absl::StatusOr<Vars> RunRoute(Level& level, const Graph& graph, const Route& route,
                              VarSpan sources) {
  if (level.context().mode == CallContext::Mode::kTypesOnly || !HasGradientNode(graph, route)) {
    return RunSegments(level, graph, route, sources);
  }
  // Each Gradient node runs its own copy of a function. In one program the copies merge, and so a
  // level above goes backward through that function once.
  const auto run = [&](Level& staging, VarSpan arguments) {
    return RunSegments(staging, graph, route, arguments);
  };
  const auto join = [&]() -> absl::StatusOr<JoinedRoute> {
    absl::StatusOr<Routine> routine = StagingLevel::Stage(level.context(), run, TypesOf(sources));
    if (IsNeedsData(routine.status())) return JoinedRoute{};
    GW_RETURN_IF_ERROR(routine.status());
    return JoinedRoute{*std::move(routine)};
  };
  CacheKey key("route", route.segments[0].id);
  for (const Var& source : sources) key.Add(source.type());
  GW_ASSIGN_OR_RETURN(const auto joined, level.Memoize<JoinedRoute>(key, join));
  return joined->routine ? level.Call(*joined->routine, sources) : run(level, sources);
}

absl::StatusOr<Vars> RunSubgraph(Level& level, const Subgraph& subgraph, VarSpan inputs) {
  Vars sources;
  sources.reserve(subgraph.route.sources.size());
  for (const TensorId id : subgraph.route.sources) sources.push_back(inputs[id]);
  return RunRoute(level, *subgraph.graph, subgraph.route, sources);
}

absl::Status CheckDifferentiable(absl::string_view name, DType dtype) {
  if (IsFloat(dtype)) return absl::OkStatus();
  return InvalidArgument("there is no derivative of or for '", name, "': it is ", Name(dtype),
                         ", and integer and bool tensors have no gradient");
}

absl::Status CheckCondition(const TensorType& type) {
  if (type.dtype == DType::kBool && type.size() == 1) return absl::OkStatus();
  return InvalidArgument("a condition must be one bool, not ", ToString(type));
}

absl::StatusOr<bool> ReadCondition(const Var& condition) {
  GW_RETURN_IF_ERROR(CheckCondition(condition.type()));
  GW_ASSIGN_OR_RETURN(const Tensor value, condition.Read());
  return value.values<bool>()[0];
}

}  // namespace gradwire
