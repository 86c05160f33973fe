// Admits calls and gives them threads.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <stop_token>

#include "absl/status/status.h"
#include "server/scheduling/worker_pool.h"

namespace gradwire::server {

// Each lane has its own threads and its own limit, so that one kind of call cannot starve another.
enum class Lane : uint8_t {
  kCompute,  // Only computes, so a few threads serve a queue.
  // Calls in these wait for a turn or for their client, so each gets a thread.
  kTrain,
  kManage,
  kWatch,
};

// Thread-safe.
class Scheduler {
 public:
  // `max_calls` applies to each lane.
  Scheduler(int compute_threads, int64_t max_calls);

  absl::Status Submit(Lane lane, WorkerPool::Job job);
  WorkerPool::Loan Lend(Lane lane) { return pools_[static_cast<size_t>(lane)].Lend(); }

  // Admits no more calls, and waits up to `grace` for those that it has.
  void Drain(std::chrono::milliseconds grace);
  std::stop_token draining() const { return draining_.get_token(); }
  // Admits no more calls, and waits for its threads to end.
  void Join();

 private:
  std::stop_source draining_;
  std::array<WorkerPool, 4> pools_;  // By Lane.
};

}  // namespace gradwire::server
