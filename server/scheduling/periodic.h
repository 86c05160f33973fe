// Work that is done again and again, in the background.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

namespace gradwire::server {

// Calls `work` after each `interval`, until the thread is asked to stop.
inline std::jthread Periodically(std::chrono::duration<double> interval,
                                 std::function<void(const std::stop_token&)> work) {
  return std::jthread([interval, work = std::move(work)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) work(stop);
  });
}

}  // namespace gradwire::server
