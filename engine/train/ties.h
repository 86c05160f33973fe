// Weights that an exporter has split in two, and that train as one.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/train/options.h"

namespace gradwire {

struct TiedWeights {
  int32_t leader;  // Indices of weights.
  int32_t follower;
  bool transposed;
};

// Fails unless each pair is equal, and no follower is in two.
absl::StatusOr<std::vector<TiedWeights>> ResolveTies(const Model& model,
                                                     absl::Span<const Tie> ties);

// The trainable matrices that equal an earlier one or its transpose. Those of one repeated number
// are left out, as they are equal by initialisation.
std::vector<Tie> PossibleTies(const Model& model);

}  // namespace gradwire
