// Admits calls and gives them threads.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <stop_token>

#include "absl/status/status.h"
#include "server/metrics/metrics.h"
#include "server/scheduling/compute_queue.h"
#include "server/scheduling/worker_pool.h"

namespace gradwire::server {

// Each lane has its own threads and its own limit, so that one kind of call cannot starve another.
// Updates, such as uploads and labels, wait for each other, and so are apart from calls that read.
enum class Lane : uint8_t { kCompute, kTrain, kUpdate, kManage, kWatch };

// Thread-safe.
class Scheduler {
 public:
  // `max_calls` applies to each lane.
  Scheduler(int cores, int64_t max_calls);

  absl::Status Submit(Lane lane, WorkerPool::Job job);
  ComputeQueue& compute_queue() { return compute_queue_; }
  Load load() const;

  // Waits up to `grace` for its calls to end. Meanwhile it admits only those that compute: a client
  // that is connected already hears of the shutdown only when the connection closes.
  void Drain(std::chrono::milliseconds grace);
  std::stop_token draining() const { return draining_.get_token(); }
  // Admits no more calls, and waits for its threads to end.
  void Join();

 private:
  const int64_t max_calls_;
  std::stop_source draining_;
  ComputeQueue compute_queue_;
  std::array<WorkerPool, 5> pools_;  // By Lane.
};

}  // namespace gradwire::server
