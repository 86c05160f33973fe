// The one thread that calls a device, and a watch on it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "absl/status/status.h"

namespace gradwire {

// A device may hang in any call, and nothing can make it return. So its callers only ever wait for
// this thread, which they can give up on. Thread-safe.
class DeviceThread {
 public:
  using Seconds = std::chrono::duration<double>;
  // It may outlast its caller, so it must own what it refers to. The token says that has happened.
  using Job = std::function<absl::Status(const std::stop_token& abandoned)>;

  static std::shared_ptr<DeviceThread> Start();

  // Jobs run in order. While one is past its `limit`, this fails with UNAVAILABLE for all of them.
  absl::Status Run(Job job, Seconds limit, const std::stop_token& stop = {});
  // Without waiting, and ahead of the waiting jobs, which may need the memory that it frees.
  void Post(Job job, Seconds limit);
  // Later jobs are dropped, and the thread ends once it has run the earlier ones.
  void Stop();

 private:
  using Clock = std::chrono::steady_clock;

  struct Task {
    Job job;
    Seconds limit;
    std::stop_source abandoned;
    std::optional<absl::Status> outcome;
  };

  void Work();

  std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable_any finished_;
  std::deque<std::shared_ptr<Task>> queue_;
  bool stopped_ = false;
  std::optional<Clock::time_point> busy_since_;
  Seconds busy_limit_{};
};

}  // namespace gradwire
