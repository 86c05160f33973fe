// The part of a graph that computes some of its tensors, cut where data decides a shape.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/graph/graph.h"

namespace gradwire {

// Nodes that become one Program, once the types of `inputs` and the contents of `known` are given.
struct Segment {
  uint64_t id = NewUniqueId();
  std::vector<int> nodes;
  std::vector<TensorId> inputs;   // Graph inputs, weights, and outputs of earlier segments.
  std::vector<TensorId> known;    // Those of the inputs that decide a shape.
  std::vector<TensorId> outputs;  // What later segments or the caller need.
};

struct Route {
  std::vector<TensorId> sources;  // The inputs and weights that it reads.
  std::vector<Segment> segments;  // At least one, in order.
  std::vector<TensorId> targets;  // Each is an output of some segment.

  // Whether the types of the sources settle every shape, so that the route can be compiled whole.
  bool IsStatic() const { return segments.size() == 1 && segments[0].known.empty(); }
};

Route FindRoute(const Graph& graph, std::vector<TensorId> targets);

}  // namespace gradwire
