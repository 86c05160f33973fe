// Shows a training run on standard error: on a terminal as a bar with the loss curve, redrawn in
// place, and otherwise as plain lines.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "gradwire/training.h"

namespace gradwire::cli {

class ProgressDisplay {
 public:
  ProgressDisplay();

  void Update(const client::TrainProgress& progress);
  // Leaves the last report showing, on a finished line.
  void Finish();

 private:
  void Show();
  std::string Scores() const;
  std::string Curve(size_t width) const;

  bool on_terminal_;
  client::TrainProgress latest_;
  bool latest_shown_ = true;
  std::chrono::steady_clock::time_point next_show_;

  // Each is the sum of `reports_per_sum_` losses, which doubles as the run goes on.
  std::vector<double> loss_sums_;
  int64_t reports_per_sum_ = 1;
  int64_t reports_ = 0;
};

}  // namespace gradwire::cli
