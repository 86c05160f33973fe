#include "engine/runtime/engine.h"

#include <thread>

#include "tests/engine/support.h"

namespace gradwire {
namespace {

using enum absl::StatusCode;

class EngineTest : public testing::Test {
 protected:
  absl::StatusOr<std::vector<NamedTensor>> Evaluate(int64_t rows, const CallOptions& options = {}) {
    std::mt19937 random(rows);
    return engine_->Evaluate(model_, {{{"x", RandomTensor(random, {DType::kFloat32, {rows, 2}})}}},
                             options);
  }
  absl::StatusOr<GradientResult> Gradient(absl::string_view of,
                                          absl::Span<const absl::string_view> wrt,
                                          Tensor cotangent = {}) {
    const NamedTensor inputs[] = {
        {"x", F32({2, 2}, {1, 2, 3, 4})}, {"unused", F32({2}, {0, 0})}, {"ids", I64({2}, {0, 0})}};
    return engine_->Gradient(model_, {inputs, of, wrt, std::move(cotangent)});
  }

  Model model_ = ModelOf(R"(
    g (float[N, 2] x, float[N] unused, int64[2] ids) => (float[N, 1] y) <float[2, 1] w = {2, -1}> {
      y = MatMul(x, w)
      picked = Gather(y, ids)
      best = ArgMax(y)
    })");
  std::unique_ptr<Engine> engine_ = Must(Engine::Create());
};

TEST_F(EngineTest, GradientsOfInputsAndWeights) {
  const GradientResult result = Must(Gradient("", {"w", "x", "unused"}));
  EXPECT_TRUE(Close(result.value.tensor, F32({2, 1}, {0, 2}), 0));
  EXPECT_TRUE(Close(result.gradients[0].tensor, F32({2, 1}, {4, 6}), 0));
  EXPECT_TRUE(Close(result.gradients[1].tensor, F32({2, 2}, {2, -1, 2, -1}), 0));
  EXPECT_TRUE(Close(result.gradients[2].tensor, F32({2}, {0, 0}), 0));
}

TEST_F(EngineTest, RepeatedIndicesAddUp) {
  const GradientResult result = Must(Gradient("picked", {"x"}, F32({2, 1}, {0.2, 0.3})));
  EXPECT_TRUE(Close(result.gradients[0].tensor, {1, -0.5, 0, 0}, 1e-7));
}

TEST_F(EngineTest, NamesTheFaultInACall) {
  EXPECT_THAT(Gradient("z", {"x"}), FailsWith(kNotFound, "no tensor 'z'"));
  EXPECT_THAT(Gradient("y", {"ids"}), FailsWith(kInvalidArgument, "'ids': it is int64"));
  EXPECT_THAT(Gradient("best", {"x"}), FailsWith(kInvalidArgument, "'best': it is int64"));
  EXPECT_THAT(Gradient("y", {"x", "x"}), FailsWith(kInvalidArgument, "twice"));
  EXPECT_THAT(Gradient("y", {"x"}, F32({2}, {1, 1})),
              FailsWith(kInvalidArgument, "must be float32[2, 1]"));
  const auto evaluate = [&](const std::vector<NamedTensor>& inputs) {
    return engine_->Evaluate(model_, {inputs});
  };
  const Tensor row = F32({1, 2}, {1, 2});
  EXPECT_THAT(evaluate({}), FailsWith(kInvalidArgument, "input 'x' (float32[N, 2]) is missing"));
  EXPECT_THAT(evaluate({{"X", row}}), FailsWith(kNotFound, "no input 'X'"));
  EXPECT_THAT(evaluate({{"x", row}, {"x", row}}), FailsWith(kInvalidArgument, "twice"));
  EXPECT_THAT(evaluate({{"x", F64({1, 2}, {1, 2})}}),
              FailsWith(kInvalidArgument, "not float64[1, 2]"));
  EXPECT_THAT(evaluate({{"x", row}, {"unused", F32({2}, {1, 2})}}),
              FailsWith(kInvalidArgument, "N = 2"));
}

TEST_F(EngineTest, ResultsDoNotShareMemoryWithInputs) {
  const Tensor x = F32({1, 2}, {1, 2});
  const auto results = Must(engine_->Evaluate(model_, {{{"x", x}}, {"x"}}));
  EXPECT_TRUE(Close(results[0].tensor, x, 0));
  EXPECT_NE(results[0].tensor.data(), x.data());
}

TEST_F(EngineTest, NewWeightsReuseThePlan) {
  const Tensor before = Must(Evaluate(3))[0].tensor;
  model_.weights[0] = F32({2, 1}, {-2, 1});
  model_.weights[0].buffer().Seal();
  EXPECT_EQ(Must(Evaluate(3))[0].tensor.DoubleAt(0), -before.DoubleAt(0));
  EXPECT_EQ(engine_->plan_cache_stats().misses, 1);
}

TEST_F(EngineTest, ThePlanCacheStaysWithinItsBudget) {
  engine_ = Must(Engine::Create({.plan_cache_bytes = 20'000}));
  const Tensor first = Must(Evaluate(1))[0].tensor;
  for (int64_t rows = 2; rows < 100; ++rows) {
    Must(Evaluate(rows));
    ASSERT_EQ(Must(Evaluate(1))[0].tensor.bytes(), first.bytes());
    ASSERT_LE(engine_->plan_cache_stats().bytes, 20'000);
  }
  EXPECT_EQ(engine_->plan_cache_stats().misses, 99);  // The plan in steady use was never dropped.
  EXPECT_GT(engine_->plan_cache_stats().entries, 1);
  engine_->Forget(*model_.graph);
  EXPECT_EQ(engine_->plan_cache_stats().bytes, 0);
}

TEST_F(EngineTest, OnlyCachedSmallCallsAreQuick) {
  for (const int64_t rows : {1, 1'000'000}) {
    EXPECT_TRUE(IsNotQuick(Evaluate(rows, {.only_if_quick = true}).status()));
    Must(Evaluate(rows));
    EXPECT_EQ(Evaluate(rows, {.only_if_quick = true}).ok(), rows == 1);
  }
}

TEST_F(EngineTest, StopsAndRefuses) {
  const std::stop_source stopped;
  stopped.request_stop();
  EXPECT_THAT(Evaluate(1, {.stop = stopped.get_token()}), FailsWith(kCancelled, "cancelled"));
  engine_ = Must(Engine::Create({.max_call_bytes = 1000}));
  EXPECT_THAT(Evaluate(1000), FailsWith(kResourceExhausted, "limit is 1000"));
}

TEST_F(EngineTest, ManyThreadsShareOneEngine) {
  Tensors expected;
  for (int64_t size = 0; size < 8; ++size)
    expected.push_back(Must(Evaluate(1 + size * 3000))[0].tensor);
  engine_ = Must(Engine::Create({.plan_cache_bytes = 10'000}));
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (int64_t call = caller; call < 24; ++call) {
        EXPECT_EQ(Must(Evaluate(1 + call % 8 * 3000))[0].tensor.bytes(),
                  expected[call % 8].bytes());
      }
    });
  }
}

}  // namespace
}  // namespace gradwire
