// Lets a call bring the value of an inner tensor, in place of what the graph would compute.
#pragma once

#include "engine/graph/graph.h"
#include "engine/runtime/plan_cache.h"

namespace gradwire {

// The model, with each inner tensor that `inputs` name made an input of that dtype and any shape.
absl::StatusOr<Model> WithFedTensors(const Model& model, absl::Span<const NamedTensor> inputs,
                                     PlanCache& cache);

}  // namespace gradwire
