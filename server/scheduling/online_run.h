// A stream of small updates, published in groups.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/scheduling/training_run.h"

namespace gradwire::server {

// While the caller's thread trains, a thread of its own commits what has been trained so far. So a
// version costs one write, however many chunks it holds, and waits for no timer. The run gives up
// the graph's turn whenever all is published, and brings that about if another call is waiting.
class OnlineRun {
 public:
  using Published = v1::StreamTrainResponse::Published;

  // `report` is called on the committing thread.
  OnlineRun(TrainingSetup setup, std::function<void(const Published&)> report);

  // Skips a chunk whose id, if it has one, is known.
  absl::Status Fit(const DataChunk& chunk, const std::string& request_id);
  // Waits until every chunk is published.
  absl::StatusOr<v1::TrainResponse> Finish();

  // Fires when a commit fails. Finish then gives the error.
  std::stop_token failed() const { return failed_.get_token(); }

 private:
  // These need the lock.
  absl::Status Train(const DataChunk& chunk, const std::string& request_id);
  absl::Status TakeTurn();
  absl::StatusOr<bool> IsKnown(const ServedGraph::Request& request);
  absl::Status CommitGroup(std::unique_lock<std::mutex>& lock);

  void KeepCommitting(const std::stop_token& stop);

  const TrainingSetup setup_;
  const std::function<void(const Published&)> report_;
  std::stop_source failed_;
  std::atomic<bool> is_writing_ = false;  // The claim is then the committing thread's.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  absl::Status status_;
  Claim claim_;
  std::unique_ptr<Trainer> trainer_;
  v1::TrainResponse result_;
  int64_t chunks_ = 0;
  // What the next group holds.
  struct Group {
    bool has_chunks = false;
    size_t epochs = 0;
    std::vector<ServedGraph::Request> requests;
  } group_;
  absl::flat_hash_map<std::string, uint64_t> unsaved_;  // Fingerprints, by request id.

  std::jthread committer_;
};

}  // namespace gradwire::server
