// What random operators draw, and when they draw afresh.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "engine/train/trainer.h"
#include "tests/engine/onnx/derivative_checks.h"
#include "tests/engine/onnx/harness.h"

namespace gradwire {
namespace {

using Numbers = std::vector<double>;
using testing::AllOf;
using testing::AnyOf;
using testing::Each;
using testing::Ge;
using testing::Lt;

constexpr int kCount = 40'000;
constexpr double kMargin = 0.02;  // Four standard errors of a mean of kCount, at a deviation of 1.

double MeanOfPower(const Numbers& x, int power) {
  const auto add = [&](double sum, double each) { return sum + std::pow(each, power); };
  return std::accumulate(x.begin(), x.end(), 0.0, add) / static_cast<double>(x.size());
}

Numbers Drawn(absl::string_view nodes, double x = 1) {
  return Elements(EvaluateGraph(
      absl::StrCat("g (double[200, 200] x) => (double[] y) <double r = {0.25}, bool on = {1}> {",
                   nodes, "}"),
      {{"x", MakeTensor(DType::kFloat64, {200, 200}, Numbers(kCount, x))}}));
}

size_t Distinct(const Numbers& x) { return std::set(x.begin(), x.end()).size(); }

TEST(RandomTest, UniformDrawsFillTheirRange) {
  const Numbers y = Drawn("y = RandomUniformLike<low = -1.0, high = 1.0>(x)");
  EXPECT_THAT(y, Each(AllOf(Ge(-1), Lt(1))));
  EXPECT_NEAR(MeanOfPower(y, 1), 0, kMargin);
  EXPECT_NEAR(MeanOfPower(y, 2), 1.0 / 3, kMargin);
  EXPECT_EQ(Distinct(y), kCount);
  EXPECT_THAT(Drawn("h = RandomUniformLike<dtype = 10>(x) y = Cast<to = 11>(h)"), Each(Lt(1)));
}

TEST(RandomTest, NormalDrawsHaveTheMomentsOfANormal) {
  const Numbers y = Drawn("n = RandomNormal<shape = [40000]>() y = Cast<to = 11>(n)");
  EXPECT_NEAR(MeanOfPower(y, 1), 0, kMargin);
  EXPECT_NEAR(MeanOfPower(y, 2), 1, std::sqrt(2) * kMargin);
  EXPECT_NEAR(MeanOfPower(y, 4), 3, std::sqrt(96) * kMargin);
}

TEST(RandomTest, ChoicesFollowTheirChances) {
  EXPECT_NEAR(MeanOfPower(Drawn("y = Bernoulli(x)", 0.3), 1), 0.3, kMargin / 2);
  const Numbers classes = Drawn(R"(p = Constant<value = float[1, 5] {1, 4, 0, 2, 3}>() l = Log(p)
                                   c = Multinomial<sample_size = 40000>(l) y = Cast<to = 11>(c))");
  for (double label = 0; const double chance : {0.1, 0.4, 0.0, 0.2, 0.3}) {
    EXPECT_NEAR(std::ranges::count(classes, label++), chance * kCount, kMargin / 2 * kCount);
  }
}

TEST(RandomTest, ACallRepeatsButNodesSeedsAndTripsDiffer) {
  const Numbers plain = Drawn("y = RandomUniformLike(x)");
  EXPECT_EQ(Drawn("y = RandomUniformLike(x)"), plain);
  EXPECT_NE(Drawn("y = RandomUniformLike<seed = 1.0>(x)"), plain);
  EXPECT_NEAR(
      MeanOfPower(Drawn("a = RandomNormalLike(x) b = RandomNormalLike(x) y = Mul(a, b)"), 1), 0,
      kMargin);
  EXPECT_EQ(Distinct(Drawn(R"(n = Constant<value = int64 {40}>()
    y = Loop<body = outer (int64 i, bool c) => (bool d, double[] row) {
      d = Identity(c)
      row = Loop<body = inner (int64 j, bool e) => (bool f, double u) {
        f = Identity(e)
        u = RandomUniformLike(r) }>(n, on) }>(n, on))")),
            40 * 40);
}

TEST(RandomTest, DropoutScalesWhatItKeeps) {
  const Numbers y = Drawn("y = Dropout(x, r, on)", 3);
  EXPECT_THAT(y, Each(AnyOf(0, 4)));
  EXPECT_NEAR(std::ranges::count(y, 0), 0.25 * kCount, kMargin / 2 * kCount);
}

TEST(RandomTest, TheBackwardPassReusesTheMask) {
  const auto model = ImportGraph(R"(g (double[N] x) => (double y) <bool on = {1}> {
                                      kept = Dropout(x, , on) y = ReduceSum<keepdims = 0>(kept) })");
  ASSERT_TRUE(model.ok()) << model.status();
  const std::vector<NamedTensor> ones = {{"x", MakeTensor(DType::kFloat64, {64}, Numbers(64, 1))}};
  EXPECT_EQ(Derivatives(*model, {.inputs = ones, .wrt = {"x"}})[0],
            Elements(SharedEngine().Evaluate(*model, {ones, {"kept"}}).value()[0].tensor));
  EXPECT_EQ(model->graph->inputs().size(), 1);
  EXPECT_THAT(model->graph->weights(), testing::IsEmpty());
}

// Trains `model` in place, and returns the loss of each epoch.
Numbers TrainLosses(Trained& model, const TrainOptions& options, const DataChunk& data) {
  const auto trainer = Trainer::Create(SharedEngine(), {model}, options).value();
  EXPECT_EQ(trainer->Fit({.training = {data}}), absl::OkStatus());
  model = trainer->Result().value();
  Numbers losses;
  for (const EpochScore& score : trainer->position().history) losses.push_back(score.loss);
  return losses;
}

TEST(RandomTest, EachTrainStepDrawsAfreshFromTheSeed) {
  // With a rate of 0, only the draws move the loss. The second graph is interpreted.
  for (const char* node : {"u = RandomUniformLike(x)",
                           "s = NonZero(x) t = Cast<to = 11>(s) u = RandomUniformLike(t)"}) {
    const Trained start{
        ImportGraph(absl::StrCat("g (double[N] x) => (double[] y) <double w = {1}> {", node,
                                 " m = Squeeze(u) y = Mul(m, w) }"))
            .value()};
    const DataChunk data = {{"x", Tensor::Of<double>({2}, {1, 1})},
                            {"target", Tensor::Of<double>({2}, {0, 0})}};
    TrainOptions options{.loss = {Loss::Kind::kMeanSquaredError, "y", "target"},
                         .optimizer = {Sgd{}, 0},
                         .epochs = 4};
    Trained model = start;
    const Numbers whole = TrainLosses(model, options, data);
    EXPECT_EQ(Distinct(whole), 4);
    options.epochs = 2;
    TrainLosses(model = start, options, data);
    EXPECT_THAT(TrainLosses(model, options, data), testing::ElementsAre(whole[2], whole[3]));
    options.seed = 1;
    EXPECT_THAT(whole, Each(testing::Ne(TrainLosses(model = start, options, data)[0])));
  }
}

}  // namespace
}  // namespace gradwire
