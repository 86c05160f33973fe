#include "engine/runtime/graph_function.h"

#include "engine/runtime/run_route.h"

namespace gradwire {

absl::StatusOr<GraphFunction> GraphFunction::Create(std::shared_ptr<const Graph> graph,
                                                    absl::string_view of,
                                                    absl::Span<const absl::string_view> wrt,
                                                    absl::Span<const TensorId> others) {
  using Kind = Graph::TensorInfo::Kind;
  if (of.empty() && graph->outputs().size() > 1) {
    return InvalidArgument("`of` must say which output to differentiate: ",
                           ListNames(graph->outputs()));
  }
  if (wrt.empty()) return InvalidArgument("`wrt` must name at least one tensor");
  std::vector<TensorId> targets(others.begin(), others.end());
  GW_ASSIGN_OR_RETURN(*targets.emplace(targets.begin()),
                      graph->Resolve(of.empty() ? graph->outputs()[0].name : of));

  GraphFunction function;
  std::vector<TensorId> wanted;
  absl::flat_hash_map<TensorId, int32_t> positions;
  for (const absl::string_view name : wrt) {
    GW_ASSIGN_OR_RETURN(const TensorId id, graph->Resolve(name));
    if (IsConstant(*graph, id) && IsCopiedIntoSubgraph(*graph, name)) {
      return InvalidArgument(
          "there is no derivative for '", name,
          "', a constant that is compiled into a subgraph: make it a weight or an input");
    }
    const Kind kind = graph->tensor(id).kind;
    const bool is_inner = kind == Kind::kComputed || kind == Kind::kConstant;
    wanted.push_back(is_inner ? OffsetId(*graph, id) : id);
    if (is_inner && positions.try_emplace(wanted.back()).second) function.inner_.push_back(id);
  }
  function.route_ = FindRoute(*graph, std::move(targets), function.inner_);
  function.to_inner_ = FindRoute(*graph, function.inner_);

  // A tensor that `of` does not depend on is still a variable, for the shape of its zeros.
  for (const std::vector<TensorId>* ids :
       {&function.route_.sources, &function.to_inner_.sources, &wanted}) {
    for (const TensorId id : *ids) {
      if (positions.try_emplace(id, function.sources_.size()).second)
        function.sources_.push_back(id);
    }
  }
  auto next = static_cast<int32_t>(function.sources_.size());
  for (const TensorId id : function.inner_) positions[OffsetId(*graph, id)] = next++;
  const auto positions_of = [&](const std::vector<TensorId>& ids) {
    Positions found;
    for (const TensorId id : ids) found.push_back(positions[id]);
    return found;
  };
  function.wrt_ = positions_of(wanted);
  function.route_variables_ = positions_of(function.route_.sources);
  function.to_inner_variables_ = positions_of(function.to_inner_.sources);
  function.graph_ = std::move(graph);
  return function;
}

const std::string& GraphFunction::NameOf(int32_t variable) const {
  const bool is_source = variable < std::ssize(sources_);
  return graph_->tensor(is_source ? sources_[variable] : inner_[variable - sources_.size()]).name;
}

absl::StatusOr<Vars> GraphFunction::Variables(Level& level, VarSpan sources) const {
  Vars variables(sources.begin(), sources.end());
  GW_ASSIGN_OR_RETURN(const Vars inner,
                      RunRoute(level, *graph_, to_inner_, Pick(variables, to_inner_variables_)));
  for (const Var& tensor : inner) {
    GW_ASSIGN_OR_RETURN(variables.emplace_back(), level.Fill(tensor.type(), 0));
  }
  for (const int32_t i : wrt_)
    GW_RETURN_IF_ERROR(CheckDifferentiable(NameOf(i), variables[i].type().dtype));
  return variables;
}

absl::StatusOr<Vars> GraphFunction::Run(Level& level, VarSpan variables) const {
  Vars sources;
  for (const int32_t i : route_variables_) sources.push_back(variables[i]);
  GW_ASSIGN_OR_RETURN(Vars results, RunRoute(level, *graph_, route_, sources));
  GW_RETURN_IF_ERROR(CheckDifferentiable(of(), results[0].type().dtype));
  return results;
}

}  // namespace gradwire
