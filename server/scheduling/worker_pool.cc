#include "server/scheduling/worker_pool.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "engine/tensor/status.h"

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
    GW_RETURN_IF_ERROR(AddThreadFor(jobs_ + 1));
    waiting_.push_back(std::move(job));
    ++jobs_;
  }
  wake_.notify_one();
  return absl::OkStatus();
}

absl::Status WorkerPool::AddThreadFor(int64_t jobs) try {
  if (std::ssize(threads_) < std::min(jobs, max_threads_ + loans_)) {
    threads_.emplace_back([this] { Work(); });
  }
  return absl::OkStatus();
} catch (const std::system_error& error) {
  return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
}

WorkerPool::Loan WorkerPool::Lend() {
  const std::scoped_lock lock(mutex_);
  ++loans_;
  if (!closed_) AddThreadFor(jobs_).IgnoreError();
  if (!waiting_.empty()) wake_.notify_one();
  return Loan(this);
}

bool WorkerPool::IsMostlyLent() {
  const std::scoped_lock lock(mutex_);
  return loans_ > (max_jobs_ + 1) / 2;
}

void WorkerPool::EndLoan::operator()(WorkerPool* pool) const {
  const std::scoped_lock lock(pool->mutex_);
  --pool->loans_;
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
    wake_.wait(lock, [&] {
      const int64_t running = jobs_ - std::ssize(waiting_);
      return closed_ || (!waiting_.empty() && running < max_threads_ + loans_);
    });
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
