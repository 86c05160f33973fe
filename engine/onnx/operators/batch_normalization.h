// What the rewrites need of BatchNormalization.
#pragma once

#include "engine/onnx/operator.h"

namespace gradwire {

// Whether the node uses the statistics of its batch.
bool ReadTrainingMode(NodeReader& node);

// (x, running mean, running variance) -> those two after this batch. As in PyTorch, and unlike in
// BatchNormalization's own outputs, the batch's variance is the unbiased one. No file can name it.
extern const Operator kRunningStatistics;

}  // namespace gradwire
