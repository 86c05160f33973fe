// The rules that the simulated core enforces. Its results are checked by gradwire-conformance.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "engine/plugins/npu_sim/core.h"

namespace gradwire::npu_sim {
namespace {

auto Breaks(const char* rule) {
  return testing::ThrowsMessage<std::logic_error>(testing::HasSubstr(rule));
}

TEST(NpuCoreTest, ATailIsPaddedOnTheWayInAndCutOnTheWayOut) {
  std::vector<std::byte> from(70, std::byte{1});
  std::vector<std::byte> to(80, std::byte{2});
  Pipe pipe;
  const LocalTensor local = pipe.InitBuffer(128);
  CopyIn(local, {from}, {0, 35, 35, 2});
  EXPECT_EQ(std::ranges::count(local.bytes.first(64), std::byte{0}), 64 - 35);
  CopyOut({to}, local, {0, 35, 35, 2});
  EXPECT_EQ(std::ranges::count(to, std::byte{1}), 70);
  EXPECT_THAT([&] { CopyIn(local, {from}, {0, 35, 36, 2}); }, Breaks("within its tensor"));
  EXPECT_THAT([&] { CopyIn(local, {from}, {0, 0, 35, 3}); }, Breaks("fits its buffer"));
}

TEST(NpuCoreTest, LocalMemoryIsSmallAlignedAndNotShared) {
  Pipe pipe;
  const LocalTensor local = pipe.InitBuffer(100);
  RequireApart(local, pipe.InitBuffer(1));
  EXPECT_THAT([&] { RequireApart(local, {local.bytes.subspan(96)}); }, Breaks("overlap"));
  EXPECT_THAT([&] { LocalTensor{local.bytes.subspan(16)}.data(); }, Breaks("multiple of 32"));
  EXPECT_THAT([&] { pipe.InitBuffer(kLocalBytes); }, Breaks("fit the local memory"));
}

TEST(NpuCoreTest, AQueueHoldsTwoTilesAndKeepsTheirOrder) {
  Pipe pipe;
  Queue queue(pipe, 32);
  EXPECT_THAT([&] { queue.DeQue(); }, Breaks("queued before it is taken"));
  const LocalTensor first = queue.AllocTensor();
  const LocalTensor second = queue.AllocTensor();
  EXPECT_THAT([&] { queue.AllocTensor(); }, Breaks("at most two"));
  EXPECT_THAT([&] { queue.FreeTensor(first); }, Breaks("in that order"));
  queue.EnQue(second);
  queue.EnQue(first);
  EXPECT_EQ(queue.DeQue().data(), second.data());
  queue.FreeTensor(second);
  EXPECT_EQ(queue.AllocTensor().data(), second.data());
}

}  // namespace
}  // namespace gradwire::npu_sim
