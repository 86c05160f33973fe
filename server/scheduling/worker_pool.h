// Threads for calls that would hold up a polling thread.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/status.h"

namespace gradwire::server {

// Runs jobs in order of arrival, on threads that it starts as they are needed. Thread-safe.
class WorkerPool {
 public:
  struct Job {
    std::function<void()> work;
    // Runs after the job has given up its place, so that a client who sends its next call on
    // seeing this one's reply is never refused for it.
    std::function<void()> reply;
  };

  // `max_jobs` counts those running and those waiting.
  WorkerPool(int64_t max_threads, int64_t max_jobs);
  ~WorkerPool() { Join(); }

  // Fails with RESOURCE_EXHAUSTED when full, and with UNAVAILABLE after Close.
  absl::Status Submit(Job job);

  // Held by a job while it may wait for long on something else than a processor. Another job may
  // run in its place.
  struct EndLoan {
    void operator()(WorkerPool* pool) const;
  };
  using Loan = std::unique_ptr<WorkerPool, EndLoan>;
  Loan Lend();
  // Whether more than half of the places are held with a loan.
  bool IsMostlyLent();

  void Close();
  // Returns when there are no jobs, or at the deadline.
  void AwaitIdle(std::chrono::steady_clock::time_point deadline);
  // Closes the pool, and waits for every job and reply. For the pool's owner alone.
  void Join();

 private:
  // Needs the lock.
  absl::Status AddThreadFor(int64_t jobs);
  void Work();

  const int64_t max_threads_;
  const int64_t max_jobs_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable idle_;
  std::deque<Job> waiting_;
  int64_t jobs_ = 0;
  int64_t loans_ = 0;
  bool closed_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace gradwire::server
