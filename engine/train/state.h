// What training carries from one run to the next.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/graph/graph.h"

namespace gradwire {

// A weight is trained in float32 at least.
inline TensorType TrainingType(const TensorType& weight) {
  return {Widened(weight.dtype), weight.shape};
}

// Default-constructed, it is that of an untrained model. Copies share their tensors, which never
// change.
struct TrainingState {
  struct WeightState {
    int64_t steps = 0;
    std::vector<NamedTensor> moments;  // A rule that has other names for its own starts afresh.
    Tensor precise;                    // A float16 weight in float32, so that small updates add up.
  };
  int64_t steps = 0;
  std::vector<WeightState> weights;  // Empty, or in the order of Graph::weights().
};

struct Trained {
  Model model;
  TrainingState state;
};

// Some rows of the training data: graph inputs and the loss's target, by name.
using DataChunk = std::vector<NamedTensor>;

}  // namespace gradwire
