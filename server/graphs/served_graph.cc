#include "server/graphs/served_graph.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/status.h"

// Whatever a method takes out of the graph goes into a variable declared before the lock, so that
// its memory is freed after the lock is released.

namespace gradwire::server {

absl::Status LineageEnded() {
  return absl::AbortedError("replaced or deleted during training, so nothing was published");
}

ServedGraph::ServedGraph(int64_t last_number, int64_t max_trained_versions,
                         std::shared_ptr<GraphMetrics> metrics)
    : max_trained_versions_(max_trained_versions),
      metrics_(std::move(metrics)),
      last_number_(last_number) {}

absl::StatusOr<VersionPtr> ServedGraph::Pin(int64_t number) const {
  if (number < 0) return InvalidArgument("version must be 0 (the latest) or more, not ", number);
  const std::scoped_lock lock(mutex_);
  if (versions_.empty()) return absl::NotFoundError("it has just been deleted");
  if (number == kLatest) return versions_.back();
  const auto found = std::ranges::lower_bound(versions_, number, {}, &Version::number);
  if (found != versions_.end() && (*found)->number == number) return *found;
  return absl::NotFoundError(absl::StrCat(
      "version ", number, number < last_number_ ? " is no longer kept" : " does not exist",
      "; the latest is ", last_number_));
}

std::vector<VersionPtr> ServedGraph::versions() const {
  const std::scoped_lock lock(mutex_);
  return versions_;
}

bool ServedGraph::deleted() const {
  const std::scoped_lock lock(mutex_);
  return versions_.empty();
}

absl::StatusOr<ServedGraph::Head> ServedGraph::HeadOf(const Lineage& lineage) const {
  const std::scoped_lock lock(mutex_);
  if (lineage.ended().stop_requested()) return LineageEnded();
  return Head{versions_.back(), state_};
}

absl::StatusOr<VersionPtr> ServedGraph::AddTrained(const Version& parent,
                                                   const TrainResult& result) {
  Version version{.model = result.model,
                  .lineage = parent.lineage,
                  .parent = parent.number,
                  .steps = result.state.steps,
                  .loss = result.epoch_losses.back()};
  TrainingState state = result.state;
  VersionPtr dropped;
  const std::scoped_lock lock(mutex_);
  if (parent.lineage->ended().stop_requested()) return LineageEnded();
  VersionPtr added = Append(std::move(version));
  std::swap(state_, state);
  if (std::ranges::count_if(versions_, &Version::trained) > max_trained_versions_) {
    const auto oldest = std::ranges::find_if(versions_, &Version::trained);
    dropped = std::move(*oldest);
    versions_.erase(oldest);
  }
  return added;
}

VersionPtr ServedGraph::AddUploaded(Model model, std::shared_ptr<Lineage> lineage) {
  TrainingState fresh;
  const std::scoped_lock lock(mutex_);
  const VersionPtr previous = versions_.empty() ? nullptr : versions_.back();
  VersionPtr added = Append({.model = std::move(model), .lineage = std::move(lineage)});
  if (previous) previous->lineage->End();
  std::swap(state_, fresh);
  return added;
}

int64_t ServedGraph::Delete() {
  std::vector<VersionPtr> versions;
  TrainingState state;
  const std::scoped_lock lock(mutex_);
  versions_.back()->lineage->End();
  std::swap(versions_, versions);
  std::swap(state_, state);
  return last_number_;
}

VersionPtr ServedGraph::Append(Version version) {
  version.number = last_number_ + 1;
  version.create_time = std::chrono::system_clock::now();
  versions_.push_back(std::make_shared<const Version>(std::move(version)));
  metrics_->RecordLatestVersion(++last_number_);
  return versions_.back();
}

}  // namespace gradwire::server
