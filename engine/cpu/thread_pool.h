// The threads that kernels share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"

namespace gradwire::cpu {

// Thread-safe: a caller works on its own loop, with whichever workers are idle.
//
// A fork and join takes 0.6 us here, where oneTBB's takes 3 and OpenMP gives each caller a team of
// its own. Many steps of a small model take under 10 us.
class ThreadPool {
 public:
  // 0 threads: as many as the process's affinity and cgroup quota allow.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return threads_; }

  // How many threads pay for themselves on work that takes one thread this long.
  int ThreadsFor(double nanoseconds) const {
    constexpr double kWorthAThread = 3000;  // With the fork, data has to move between caches.
    return nanoseconds < 2 * kWorthAThread
               ? 1
               : static_cast<int>(std::min<double>(threads_, nanoseconds / kWorthAThread));
  }

  // Calls body(begin, end) on ranges that cover [0, count). How they are cut may depend on timing,
  // so no result may depend on it.
  template <typename Body>
  void For(int64_t count, double nanoseconds, const Body& body) const {
    if (count > 1 && ThreadsFor(nanoseconds) > 1) return Fork(count, nanoseconds, body);
    body(int64_t{0}, count);
  }

 private:
  class Worker;
  void Fork(int64_t count, double nanoseconds,
            absl::FunctionRef<void(int64_t, int64_t)> body) const;

  int threads_;
  mutable std::vector<Worker> workers_;
};

// Memory that belongs to one thread and only grows, aligned to a cache line.
class Scratch {
 public:
  // Valid until the next call.
  std::byte* Reserve(int64_t bytes) {
    if (bytes > capacity_) Grow(bytes);
    return reinterpret_cast<std::byte*>(lines_.get());
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  void Grow(int64_t bytes);

  std::unique_ptr<Line[]> lines_;
  int64_t capacity_ = 0;
};

// For the body of a loop.
std::byte* KernelScratch(int64_t bytes);

}  // namespace gradwire::cpu
