// The two modes of a graph. In training mode, BatchNormalization and Dropout do as the file says.
// In the other, which Evaluate uses, they never use a batch's statistics or drop anything.
#pragma once

#include <vector>

#include "engine/graph/graph.h"
#include "engine/onnx/expansion.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// Counts the nodes that are in training mode, at any depth. A Dropout whose mode is computed is not
// among them: whoever gives its inputs decides.
TrainingMode FindTrainingMode(const OnnxGraph& graph);

// Adds nodes that compute the next value of each running statistic that is one of `weights`.
std::vector<RunningStatistic> AddStatistics(OnnxGraph& graph, absl::Span<const WeightSpec> weights,
                                            UniqueNames& names);

// Takes every counted node out of training mode, and those of AddStatistics away.
absl::Status LeaveTrainingMode(OnnxGraph& graph);

}  // namespace gradwire
