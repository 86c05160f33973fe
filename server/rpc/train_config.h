// Turns a TrainConfig message into the engine's options.
#pragma once

#include "absl/status/statusor.h"
#include "engine/train/options.h"
#include "gradwire/v1/gradwire.pb.h"

namespace gradwire::server {

// An unset field keeps the engine's default. Checking the values is left to the Trainer.
absl::StatusOr<TrainOptions> DecodeTrainConfig(const v1::TrainConfig& config);
Optimizer DecodeOptimizer(const v1::Optimizer& message);

}  // namespace gradwire::server
