// New models from weights or gradients that were computed elsewhere.
#pragma once

#include <stop_token>

#include "engine/runtime/engine.h"
#include "engine/train/options.h"
#include "engine/train/state.h"

namespace gradwire {

// In both, each tensor has the name and type of a weight, and is finite. None is kept.

// The optimiser's state stays as it is.
absl::StatusOr<Trained> WithWeights(Engine& engine, Trained from,
                                    absl::Span<const NamedTensor> weights);

// One step, for these weights alone.
absl::StatusOr<Trained> AfterGradients(Engine& engine, Trained from, const Optimizer& optimizer,
                                       absl::Span<const NamedTensor> gradients,
                                       const std::stop_token& stop = {});

}  // namespace gradwire
