// A graph as a function of the tensors that it is differentiated for.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/graph/route.h"
#include "engine/runtime/level.h"

namespace gradwire {

// Its variables are its sources, and then an offset for each inner tensor that it is differentiated
// for. The sources are the inputs and weights that it reads or is differentiated for.
class GraphFunction {
 public:
  // The function gives `of`, which may be empty if the graph has one output, and then `others`.
  static absl::StatusOr<GraphFunction> Create(std::shared_ptr<const Graph> graph,
                                              absl::string_view of,
                                              absl::Span<const absl::string_view> wrt,
                                              absl::Span<const TensorId> others = {});

  const Graph& graph() const { return *graph_; }
  const std::string& of() const { return graph_->tensor(route_.targets[0]).name; }
  const std::vector<TensorId>& sources() const { return sources_; }
  // The position among the variables of each name in `wrt`.
  const Positions& wrt() const { return wrt_; }
  const std::string& NameOf(int32_t variable) const;

  // Adds the offsets, whose shapes may take a run of the graph to find.
  absl::StatusOr<Vars> Variables(Level& level, VarSpan sources) const;
  absl::StatusOr<Vars> Run(Level& level, VarSpan variables) const;

 private:
  GraphFunction() = default;

  std::shared_ptr<const Graph> graph_;
  std::vector<TensorId> sources_;
  std::vector<TensorId> inner_;
  Positions wrt_;
  Route route_;
  Positions route_variables_;
  Route to_inner_;
  Positions to_inner_variables_;
};

}  // namespace gradwire
