#include "engine/runtime/kept_tape.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

constexpr const char* kEmbedding = R"(
  g (int64[N] ids) => (double y) <double[3] table = {1, 2, 3}> {
    rows = Gather(table, ids)
    y = ReduceSumSquare <keepdims = 0> (rows)
  })";

TEST(FeedTest, AnInnerTensorTakesThePlaceOfWhatComputesIt) {
  const Model model = ModelOf(kEmbedding);
  const auto engine = Must(Engine::Create());
  const std::vector<NamedTensor> fed = {{"rows", F64({2}, {5, -1})}};
  EXPECT_TRUE(Close(Must(engine->Evaluate(model, {fed}))[0].tensor, Numbers{26}, 0));
  const GradientResult result =
      Must(engine->Gradient(model, {.inputs = fed, .wrt = {"rows", "table"}}));
  EXPECT_TRUE(Close(result.gradients[0].tensor, {10, -2}, 0));
  EXPECT_TRUE(Close(result.gradients[1].tensor, {0, 0, 0}, 0));
  const auto tape = Must(KeptTape::Record(*engine, model, {fed}, "y", {"rows"}));
  EXPECT_TRUE(Close(Must(tape->Backward({}, true)).gradients[0].tensor, {10, -2}, 0));

  const std::vector<NamedTensor> usual = {{"ids", I64({2}, {2, 0})}};
  EXPECT_TRUE(Close(Must(engine->Evaluate(model, {usual}))[0].tensor, Numbers{10}, 0));
  engine->Forget(*model.graph);
  EXPECT_EQ(engine->plan_cache_stats().entries, 0);
}

}  // namespace
}  // namespace gradwire
