// The options of `train`, as the command line has them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "gradwire/training.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own.
class App;
}

namespace gradwire::cli {

struct TrainArguments {
  // Those that the command line sets directly.
  client::TrainOptions options;

  std::string loss;
  std::string loss_tensor;
  std::string prediction;
  std::string target;
  std::string optimizer = "adam";
  std::string schedule = "constant";
  // The options that only some losses, optimisers or schedules take, by name. A flag has no
  // numbers.
  std::map<std::string, std::vector<double>> settings;
  client::Names ties;  // Each is LEADER=FOLLOWER.

  client::Names validation;
  double validation_fraction = 0;
  client::StreamMode mode = client::StreamMode::kGather;
  int64_t chunk_rows = 0;
  bool quiet = false;
};

// Parsing `train` then fills `to`.
void AddTrainOptions(CLI::App& train, TrainArguments& to);

}  // namespace gradwire::cli
