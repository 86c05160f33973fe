// The part of a graph that computes some of its tensors, cut where data decides control or a shape.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/graph/graph.h"

namespace gradwire {

// Either one node with Node::control, or nodes that become one Program once the types of `inputs`
// and the contents of `known` are given.
struct Segment {
  // A node, or else the addition of a tensor's offset to it.
  struct Step {
    int node;
    TensorId offset_tensor = kNoTensor;
  };

  uint64_t id = NewUniqueId();
  bool is_control = false;
  std::vector<Step> steps;
  // Sources, and outputs of earlier segments. For a control node: its inputs, with constants and
  // kNoTensor among them. The same goes for its outputs.
  std::vector<TensorId> inputs;
  std::vector<TensorId> known;    // Those of the inputs that decide a shape.
  std::vector<TensorId> outputs;  // What later segments or the caller need.
};

struct Route {
  std::vector<TensorId> sources;  // The inputs, weights and offsets that it reads.
  std::vector<Segment> segments;  // At least one, in order.
  std::vector<TensorId> targets;  // Each is an output of some segment.
};

// The derivative with respect to an inner tensor is that with respect to an offset of zeros, added
// to it. This names the offset, as a source of a route.
inline TensorId OffsetId(const Graph& graph, TensorId tensor) {
  return graph.tensor_count() + tensor;
}
inline bool IsOffset(const Graph& graph, TensorId source) { return source >= graph.tensor_count(); }

// Roughly the most memory that a route through the graph holds.
inline int64_t RouteFootprint(const Graph& graph) { return int64_t{64} * graph.tensor_count(); }

// `offset` lists the constants and computed tensors that get an offset, if the targets need them.
Route FindRoute(const Graph& graph, std::vector<TensorId> targets,
                absl::Span<const TensorId> offset = {});

}  // namespace gradwire
