#include "engine/cpu/thread_pool.h"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <fstream>

#include "engine/tensor/shape.h"

namespace gradwire::cpu {
namespace {

// oneTBB reads the affinity mask, but not the quota that a container's CPU limit sets.
int AllowedThreads() {
  const int cores = tbb::info::default_concurrency();
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period;  // "max" leaves the quota at 0.
  if (quota <= 0 || period <= 0) return cores;
  return static_cast<int>(std::min<int64_t>(cores, CeilDiv(quota, period)));
}

}  // namespace

class ThreadPool::Arena : public tbb::task_arena {
  using task_arena::task_arena;
};

ThreadPool::ThreadPool(int threads)
    : threads_(threads > 0 ? std::min(threads, tbb::info::default_concurrency())
                           : AllowedThreads()),
      arena_(std::make_unique<Arena>(threads_)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::Fork(int64_t count, double nanoseconds,
                      absl::FunctionRef<void(int64_t, int64_t)> body) const {
  // Short loops get one piece a thread, the same from loop to loop, which keeps data in its core's
  // cache. Long ones get more, so that a thread that falls behind does not hold up the rest.
  constexpr double kPieceNanoseconds = 500'000;
  const int threads = ThreadsFor(nanoseconds);
  const auto rounds =
      static_cast<int64_t>(std::clamp(nanoseconds / threads / kPieceNanoseconds, 1.0, 16.0));
  const int64_t pieces = std::min(count, threads * rounds);
  const auto piece = [&](int64_t i) { body(count * i / pieces, count * (i + 1) / pieces); };
  arena_->execute([&] {
    if (rounds == 1) return tbb::parallel_for(int64_t{0}, pieces, piece, tbb::static_partitioner());
    tbb::parallel_for(int64_t{0}, pieces, piece, tbb::simple_partitioner());
  });
}

void Scratch::Grow(int64_t bytes) {
  lines_ = std::make_unique_for_overwrite<Line[]>(CeilDiv(bytes, sizeof(Line)));
  capacity_ = bytes;
}

std::byte* KernelScratch(int64_t bytes) {
  thread_local Scratch scratch;
  return scratch.Reserve(bytes);
}

}  // namespace gradwire::cpu
