// A name and its numbered versions.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/train/trainer.h"
#include "server/graphs/version.h"
#include "server/metrics/graph_metrics.h"

namespace gradwire::server {

// Thread-safe. Its lock covers only the moving of pointers, so serving never waits for long.
class ServedGraph {
 public:
  static constexpr int64_t kLatest = 0;

  // Numbers its versions from `last_number` + 1.
  ServedGraph(int64_t last_number, int64_t max_trained_versions,
              std::shared_ptr<GraphMetrics> metrics);

  absl::StatusOr<VersionPtr> Pin(int64_t number) const;
  // Oldest first.
  std::vector<VersionPtr> versions() const;

  // Where the next Train of `lineage` starts. This and AddTrained are for the holder of the
  // lineage's turn, and fail with ABORTED once it has ended.
  struct Head {
    VersionPtr version;
    TrainingState state;
  };
  absl::StatusOr<Head> HeadOf(const Lineage& lineage) const;
  // Drops the oldest trained version if there are now too many.
  absl::StatusOr<VersionPtr> AddTrained(const Version& parent, const TrainResult& result);

  bool deleted() const;
  GraphMetrics& metrics() const { return *metrics_; }

 private:
  friend class Registry;

  // Both end the latest version's lineage. Delete returns the last number used.
  VersionPtr AddUploaded(Model model, std::shared_ptr<Lineage> lineage);
  int64_t Delete();

  // Needs the lock.
  VersionPtr Append(Version version);

  const int64_t max_trained_versions_;
  const std::shared_ptr<GraphMetrics> metrics_;

  mutable std::mutex mutex_;
  int64_t last_number_;
  std::vector<VersionPtr> versions_;  // By number. Empty once deleted.
  TrainingState state_;               // Of the latest version alone, as only that can be trained.
};

// The error of a Train whose lineage has ended.
absl::Status LineageEnded();

}  // namespace gradwire::server
