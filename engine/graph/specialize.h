// Turns a segment into a Program, for the shapes of one call.
#pragma once

#include "absl/strings/string_view.h"
#include "engine/graph/route.h"

namespace gradwire {

// The most elements in a tensor that decides a shape.
inline constexpr int64_t kMaxKnownElements = int64_t{1} << 16;

// In an error from a node, this comes between the fault and the types of the node's inputs.
inline constexpr absl::string_view kBeforeNodeInputs = "; its inputs are ";

// `types` and `known` go with the segment's inputs and known tensors. Shape arithmetic is folded.
absl::StatusOr<Routine> Specialize(const Graph& graph, const Segment& segment,
                                   absl::Span<const TensorType> types,
                                   absl::Span<const Tensor> known);

// Computes a value of the program being built, or fails if it depends on an input or is large.
absl::StatusOr<Tensor> Fold(Value value);

}  // namespace gradwire
