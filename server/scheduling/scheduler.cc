#include "server/scheduling/scheduler.h"

#include <ranges>
#include <utility>

#include "server/scheduling/background.h"

namespace gradwire::server {

Scheduler::Scheduler(int cores, int64_t max_calls)
    : max_calls_(max_calls),
      compute_queue_(cores, max_calls),
      pools_{WorkerPool(max_calls), WorkerPool(max_calls), WorkerPool(max_calls),
             WorkerPool(max_calls), WorkerPool(max_calls)} {}

absl::Status Scheduler::Submit(Lane lane, WorkerPool::Job job) {
  if (lane == Lane::kTrain) {
    job.work = [work = std::move(job.work)] {
      MoveThisThreadToBackground();
      work();
    };
  }
  return pools_[static_cast<size_t>(lane)].Submit(std::move(job));
}

Load Scheduler::load() const {
  Load load{.max_calls = max_calls_, .waiting = compute_queue_.waiting()};
  for (size_t i = 0; const char* lane : {"compute", "training", "update", "management", "watch"}) {
    load.calls[lane] = pools_[i++].jobs();
  }
  return load;
}

void Scheduler::Drain(std::chrono::milliseconds grace) {
  const auto deadline = std::chrono::steady_clock::now() + grace;
  for (WorkerPool& pool : absl::MakeSpan(pools_).subspan(1)) pool.Close();
  draining_.request_stop();
  for (WorkerPool& pool : pools_ | std::views::reverse) pool.AwaitIdle(deadline);
}

void Scheduler::Join() {
  for (WorkerPool& pool : pools_) pool.Join();
}

}  // namespace gradwire::server
