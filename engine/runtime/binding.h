// Checks a call's tensors against a graph, and finds the value of each of its sources.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/graph/graph.h"

namespace gradwire {

// Where an argument of a plan comes from.
struct Binding {
  bool is_weight;
  int32_t index;  // Into the model's weights, or the call's inputs.

  const Tensor& Of(const Model& model, absl::Span<const NamedTensor> inputs) const {
    return is_weight ? model.weights[index] : inputs[index].tensor;
  }
};

// A binding for each of `sources`. Fails if one of them is missing, or if any of `inputs` is given
// twice, does not fit its declaration, or is neither a graph input nor named `other_name`.
absl::StatusOr<std::vector<Binding>> Bind(const Graph& graph, absl::Span<const NamedTensor> inputs,
                                          absl::Span<const TensorId> sources,
                                          absl::string_view other_name = {});

// The named tensors, or the declared outputs if there are no names.
absl::StatusOr<std::vector<TensorId>> ResolveOutputs(const Graph& graph,
                                                     absl::Span<const absl::string_view> names);

}  // namespace gradwire
