#include "server/scheduling/scheduler.h"

#include <utility>

#include "server/scheduling/background.h"

namespace gradwire::server {

Scheduler::Scheduler(int compute_threads, int64_t max_calls)
    : pools_{{{compute_threads, max_calls},
              {max_calls, max_calls},
              {max_calls, max_calls},
              {max_calls, max_calls}}} {}

absl::Status Scheduler::Submit(Lane lane, WorkerPool::Job job) {
  if (lane == Lane::kTrain) {
    job.work = [work = std::move(job.work)] {
      MoveThisThreadToBackground();
      work();
    };
  }
  return pools_[static_cast<size_t>(lane)].Submit(std::move(job));
}

void Scheduler::Drain(std::chrono::milliseconds grace) {
  const auto deadline = std::chrono::steady_clock::now() + grace;
  for (WorkerPool& pool : pools_) pool.Close();
  draining_.request_stop();
  for (WorkerPool& pool : pools_) pool.AwaitIdle(deadline);
}

void Scheduler::Join() {
  for (WorkerPool& pool : pools_) pool.Join();
}

}  // namespace gradwire::server
