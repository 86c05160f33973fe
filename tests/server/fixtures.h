// What the server's tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "engine/onnx/import.h"
#include "server/graphs/registry.h"

namespace gradwire::server {

inline Model ModelOf(const std::string& text) {
  return ImportOnnxText(R"(<ir_version: 8, opset_import: ["" : 17]>)" + text).value();
}

// y = x w, with w = 1.
inline Model Line() {
  return ModelOf(
      "line (float[N, 1] x) => (float[N, 1] y) <float[1, 1] w = {1}> { y = MatMul(x, w) }");
}

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// NOLINTNEXTLINE: the macro makes the names.
MATCHER_P2(Fails, code, mention, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && std::string(status.message()).find(mention) != std::string::npos;
}

template <typename Condition>
void WaitUntil(const Condition& condition) {
  while (!condition()) std::this_thread::yield();
}

class WithRegistry : public testing::Test {
 protected:
  static constexpr int64_t kKeptVersions = 2;

  std::shared_ptr<ServedGraph> PutLine() {
    EXPECT_TRUE(registry_.Put("m", Line()).ok());
    return registry_.Find("m").value();
  }

  static VersionPtr Latest(const ServedGraph& graph) { return graph.Pin(0).value(); }

  std::vector<uint64_t> forgotten_;
  Metrics metrics_{{"Evaluate", "Train"}, [] { return PlanCacheStats{.hits = 7}; }};
  Registry registry_{kKeptVersions, metrics_,
                     [this](const Graph& graph) { forgotten_.push_back(graph.id()); }};
};

}  // namespace gradwire::server
