// The nodes that run subgraphs. The runtime carries them out on the host, between segments.
#pragma once

#include <memory>
#include <variant>

#include "engine/graph/graph.h"
#include "engine/graph/route.h"

namespace gradwire {

// A graph without weights, called with a value for each of its inputs, whose declared types are not
// checked. What it uses from an outer scope is among those inputs.
struct Subgraph {
  static absl::StatusOr<Subgraph> Create(GraphDefinition definition);

  std::shared_ptr<const Graph> graph;
  Route route;  // To its outputs.
};

// Node inputs: the condition, then the inputs of either branch.
struct If {
  Subgraph then_branch;
  Subgraph else_branch;
};

// ONNX's Loop. Node inputs: the trip count and the condition, which may each be left out, then the
// carried values, then whatever else the body takes.
//
// Body inputs: the trip number, the condition, the carried values, the rest. Body outputs: the
// condition, the carried values, the scan outputs. Node outputs: the last two of those.
struct Loop {
  Subgraph body;
  int carried = 0;
};

// The gradient of the sum of a function's one output. Node inputs: those of the function. Node
// outputs: the gradients for the first of them, where an empty name asks for none.
struct Gradient {
  Subgraph function;
};

struct Control {
  std::variant<If, Loop, Gradient> kind;
};

// A subgraph has its own copy of an outer constant, under the same name, so that it can fold it.
bool IsCopiedIntoSubgraph(const Graph& graph, absl::string_view constant);

}  // namespace gradwire
