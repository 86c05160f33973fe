#include "engine/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

namespace gradwire::cpu {
namespace {

TEST(ThreadPoolTest, CallersThatShareWorkersEachCoverTheirRangeOnce) {
  const ThreadPool pool(4);
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&] {
      for (int64_t loop = 0; loop < 2000; ++loop) {
        // Long enough for the workers to fall asleep.
        if (loop % 200 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
        std::vector<int> visits(1 + loop % 97);
        pool.For(std::ssize(visits), loop % 2 == 0 ? 1e4 : 1e8, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) ++visits[i];
        });
        ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
      }
    });
  }
}

}  // namespace
}  // namespace gradwire::cpu
