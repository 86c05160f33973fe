// Which weights a run of training changes.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/train/options.h"
#include "engine/train/ties.h"

namespace gradwire {

struct WeightChoice {
  std::vector<int32_t> trained;   // Indices of weights, ascending.
  std::vector<TiedWeights> ties;  // Those whose leader is trained.
  std::vector<RunningStatistic> statistics;
};

// `model` is in the mode that it will be trained in.
absl::StatusOr<WeightChoice> ChooseWeights(const Model& model, const TrainOptions& options);

}  // namespace gradwire
