// Turns the options of `train` into the client's.
#pragma once

#include <optional>

#include "client/cli/data/slot.h"
#include "client/cli/train_arguments.h"
#include "gradwire/messages.h"

namespace gradwire::cli {

struct TrainPlan {
  client::TrainOptions options;
  std::optional<Slot> target;  // Unset for the graph's own loss.
};

// Refuses an option that the chosen loss, optimiser and schedule would ignore.
TrainPlan PlanTraining(const TrainArguments& arguments, const client::GraphInfo& graph);

}  // namespace gradwire::cli
