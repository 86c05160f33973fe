#include "server/scheduling/worker_pool.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace gradwire::server {

WorkerPool::WorkerPool(int64_t max_threads, int64_t max_jobs)
    : max_threads_(max_threads), max_jobs_(max_jobs) {}

absl::Status WorkerPool::Submit(Job job) {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) return absl::UnavailableError("the server is shutting down");
    if (jobs_ == max_jobs_) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the server already has ", jobs_, " calls of this kind, the most --max-calls allows"));
    }
    try {
      if (std::ssize(threads_) < std::min(jobs_ + 1, max_threads_)) {
        threads_.emplace_back([this] { Work(); });
      }
    } catch (const std::system_error& error) {
      return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
    }
    waiting_.push_back(std::move(job));
    ++jobs_;
  }
  wake_.notify_one();
  return absl::OkStatus();
}

void WorkerPool::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  wake_.notify_all();
}

void WorkerPool::AwaitIdle(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  idle_.wait_until(lock, deadline, [&] { return jobs_ == 0; });
}

void WorkerPool::Join() {
  Close();
  threads_.clear();
}

void WorkerPool::Work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return closed_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const Job job = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();

    job.work();

    lock.lock();
    if (--jobs_ == 0) idle_.notify_all();
    lock.unlock();
    job.reply();
  }
}

}  // namespace gradwire::server
