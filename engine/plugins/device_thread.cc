#include "engine/plugins/device_thread.h"

#include <new>
#include <thread>
#include <utility>

#include "engine/tensor/status.h"

namespace gradwire {

std::shared_ptr<DeviceThread> DeviceThread::Start() {
  auto thread = std::make_shared<DeviceThread>();
  std::thread([thread] { thread->Work(); }).detach();  // A hung one could never be joined.
  return thread;
}

absl::Status DeviceThread::Run(Job job, Seconds limit, const std::stop_token& stop) {
  constexpr auto kWatchInterval = std::chrono::milliseconds(20);
  const auto task = std::make_shared<Task>(std::move(job), limit);
  std::unique_lock lock(mutex_);
  if (stopped_) return absl::UnavailableError("it is closed");
  queue_.push_back(task);
  queued_.notify_one();
  while (!task->outcome) {
    const bool is_hung = busy_since_ && Clock::now() - *busy_since_ > busy_limit_;
    if (is_hung || stop.stop_requested()) {
      task->abandoned.request_stop();
      std::erase(queue_, task);
      if (!is_hung) return CheckNotStopped(stop);
      return absl::UnavailableError(
          absl::StrCat("it has not answered for over ", busy_limit_.count(), " s"));
    }
    finished_.wait_for(lock, stop, kWatchInterval, [&] { return task->outcome.has_value(); });
  }
  return *task->outcome;
}

void DeviceThread::Post(Job job, Seconds limit) {
  const auto task = std::make_shared<Task>(std::move(job), limit);
  const std::scoped_lock lock(mutex_);
  if (!stopped_) queue_.push_front(task);
  queued_.notify_one();
}

void DeviceThread::Stop() {
  const std::scoped_lock lock(mutex_);
  stopped_ = true;
  queued_.notify_one();
}

void DeviceThread::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    queued_.wait(lock, [&] { return stopped_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const std::shared_ptr<Task> task = std::move(queue_.front());
    queue_.pop_front();
    busy_since_ = Clock::now();
    busy_limit_ = task->limit;
    lock.unlock();

    absl::Status outcome;
    try {
      // What the job owns goes here too, outside the lock: freeing it posts more jobs.
      outcome = std::exchange(task->job, nullptr)(task->abandoned.get_token());
    } catch (const std::bad_alloc&) {
      outcome = absl::ResourceExhaustedError("the host is out of memory");
    }

    lock.lock();
    busy_since_.reset();
    task->outcome = std::move(outcome);
    finished_.notify_all();
  }
}

}  // namespace gradwire
