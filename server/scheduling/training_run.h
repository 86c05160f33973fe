// One call's training of a graph, from waiting for its turn to publishing a version.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/train/trainer.h"
#include "server/graphs/served_graph.h"
#include "server/scheduling/either_stop.h"

namespace gradwire::server {

// Nothing that it does is visible until Publish succeeds. If the graph is replaced or deleted
// first, it stops with ABORTED. One thread at a time; after an error, only destroy it.
class TrainingRun {
 public:
  struct Setup {
    Engine& engine;
    ServedGraph& graph;
    // That of the version which the call's options and data were written for.
    std::shared_ptr<Lineage> lineage;
    TrainOptions options;
    int64_t max_queue_length;  // See TurnQueue::Wait.
    std::stop_token stop;
  };
  explicit TrainingRun(Setup setup);

  // As Trainer::Fit. The first call waits for the graph's turn, which the run then keeps.
  using Observer = std::function<void(const TrainProgress&, bool epoch_end)>;
  absl::Status Fit(absl::Span<const DataChunk> chunks, const Observer& observer = {});

  struct Published {
    VersionPtr version;
    int64_t steps = 0;
    std::vector<double> epoch_losses;
  };
  absl::StatusOr<Published> Publish();

 private:
  absl::Status Begin();
  // Tells apart the two reasons to stop, both of which surface as CANCELLED.
  absl::Status Explain(const absl::Status& status) const;

  const Setup setup_;
  const EitherStop stop_;

  TurnQueue::Turn turn_;
  VersionPtr parent_;
  std::unique_ptr<Trainer> trainer_;
  int64_t steps_ = 0;
};

}  // namespace gradwire::server
