#include "engine/train/trainer.h"

#include <cmath>

#include "tests/engine/support.h"

namespace gradwire {
namespace {

using enum absl::StatusCode;

// y = x w + b, with `first` on the way to it.
std::string LinearGraph(const std::string& first = "rows = Identity(x)") {
  return R"(g (double[N, 2] x) => (double[N, 1] y) <double[2, 1] w = {0.5, -1}, double[1] b = {0.25}> {)" +
         first + "\n product = MatMul(rows, w)\n y = Add(product, b) }";
}

class TrainerTest : public testing::Test {
 protected:
  absl::StatusOr<TrainResult> Train(const TrainResult& from, const std::vector<DataChunk>& chunks) {
    GW_ASSIGN_OR_RETURN(const auto trainer,
                        Trainer::Create(*engine_, from.model, from.state, options_));
    GW_RETURN_IF_ERROR(trainer->Fit(chunks));
    return trainer->Finish();
  }
  absl::StatusOr<TrainResult> Train() { return Train(start_, {Rows(0, 10)}); }

  DataChunk Rows(int64_t first, int64_t count) const {
    return {{"x", x_.Rows(first, count)}, {"t", t_.Rows(first, count)}};
  }

  static Numbers WeightsOf(const TrainResult& result) {
    const Tensors& weights = result.model.weights;
    return {weights[0].DoubleAt(0), weights[0].DoubleAt(1), weights[1].DoubleAt(0)};
  }

  // Full-batch steps, where update(weight, gradient, its position, step) gives the new weight.
  Numbers ByHand(int steps, const std::function<double(double, double, int, int)>& update) const {
    Numbers weights = WeightsOf(start_);
    for (int step = 1; step <= steps; ++step) {
      Numbers gradient(3);
      for (int64_t row = 0; row < 10; ++row) {
        const Numbers in = {x_.DoubleAt(2 * row), x_.DoubleAt(2 * row + 1), 1};
        const double error =
            in[0] * weights[0] + in[1] * weights[1] + weights[2] - t_.DoubleAt(row);
        for (int i = 0; i < 3; ++i) gradient[i] += 2 * error * in[i] / 10;
      }
      for (int i = 0; i < 3; ++i) weights[i] = update(weights[i], gradient[i], i, step);
    }
    return weights;
  }

  std::mt19937 random_{5};
  Tensor x_ = RandomTensor(random_, {DType::kFloat64, {10, 2}});
  Tensor t_ = RandomTensor(random_, {DType::kFloat64, {10}});
  std::unique_ptr<Engine> engine_ = Must(Engine::Create());
  TrainResult start_{ModelOf(LinearGraph())};
  TrainOptions options_{.loss = {Loss::Kind::kMeanSquaredError, "y", "t"},
                        .optimizer = {Adam{}, 0.05}};
};

TEST_F(TrainerTest, AdamWithCosineDecayFollowsItsFormula) {
  options_.epochs = 20;
  options_.schedule.kind = Schedule::Kind::kCosine;
  options_.optimizer.weight_decay = 0.1;
  Numbers m(3);
  Numbers v(3);
  const Numbers expected = ByHand(20, [&](double w, double g, int i, int step) {
    g += 0.1 * w;
    m[i] = 0.9 * m[i] + 0.1 * g;
    v[i] = 0.999 * v[i] + 0.001 * g * g;
    const double rate = 0.05 * (1 + std::cos(M_PI * (step - 1) / 20)) / 2;
    return w - rate * m[i] / (1 - std::pow(0.9, step)) /
                   (std::sqrt(v[i] / (1 - std::pow(0.999, step))) + 1e-8);
  });
  EXPECT_TRUE(Close(WeightsOf(Must(Train())), expected, 1e-13));
  EXPECT_EQ(WeightsOf(start_), (Numbers{0.5, -1, 0.25}));
}

TEST_F(TrainerTest, SgdFollowsItsFormula) {
  options_.epochs = 10;
  for (const Sgd sgd : {Sgd{}, Sgd{0.9}, Sgd{0.9, true}}) {
    options_.optimizer.rule = sgd;
    Numbers velocity(3);
    const Numbers expected = ByHand(10, [&](double w, double g, int i, int /*step*/) {
      velocity[i] = sgd.momentum * velocity[i] + g;
      return w - 0.05 * (sgd.nesterov ? g + sgd.momentum * velocity[i] : velocity[i]);
    });
    EXPECT_TRUE(Close(WeightsOf(Must(Train())), expected, 1e-14));
  }
}

TEST_F(TrainerTest, ResumingAndChunkingChangeNoBit) {
  options_.batch_size = 3;
  const TrainResult once = Must(Train());
  const TrainResult twice = Must(Train(once, {Rows(0, 4), Rows(4, 0), Rows(4, 6)}));
  EXPECT_EQ(WeightsOf(Must(Train(once, {Rows(0, 10)}))), WeightsOf(twice));
  options_.epochs = 2;
  const TrainResult whole = Must(Train());
  EXPECT_EQ(WeightsOf(whole), WeightsOf(twice));
  EXPECT_EQ(whole.steps, 8);
  options_.seed = 1;
  EXPECT_NE(WeightsOf(Must(Train())), WeightsOf(whole));
}

TEST_F(TrainerTest, AWeightCountsOnlyItsOwnSteps) {
  options_.trainable = {"w"};
  const TrainResult first = Must(Train());
  EXPECT_EQ(first.model.weights[1].data(), start_.model.weights[1].data());
  options_.trainable = {};
  // Adam's first step moves a weight by the learning rate, whatever its gradient.
  EXPECT_NEAR(std::abs(WeightsOf(Must(Train(first, {Rows(0, 10)})))[2] - 0.25), 0.05, 1e-7);
}

TEST_F(TrainerTest, TrainsThroughSeveralSegmentsAsThroughOne) {
  options_.epochs = 3;
  options_.batch_size = 4;
  const Numbers expected = WeightsOf(Must(Train()));
  start_.model = ModelOf(LinearGraph(R"(
    same = Equal(x, x)
    ones = Cast <to = 7> (same)
    first = Constant <value = int64[1] {0}> ()
    counts = ReduceSum <keepdims = 0> (ones, first)
    count = ReduceMax(counts)
    rows = Slice(x, first, count))"));
  EXPECT_TRUE(Close(WeightsOf(Must(Train())), expected, 1e-14));
}

TEST_F(TrainerTest, ALossThatIsAWeightIsReportedBeforeItsUpdate) {
  start_.model = ModelOf(R"(g (double[N, 2] x) => (double y) <double w = {5}> {
    places = NonZero(x)
    count = Size(places)
    first = Constant <value = int64[1] {0}> ()
    none = Mul(count, first)
    shape = Slice(first, first, none)
    y = Reshape(w, shape) })");
  options_ = {.loss = {.tensor = "y"}, .optimizer = {Sgd{}, 1}, .epochs = 3};
  EXPECT_EQ(Must(Train(start_, {{{"x", x_}}})).epoch_losses, (Numbers{5, 4, 3}));
}

TEST_F(TrainerTest, Float16WeightsAddUpSmallUpdates) {
  const auto half = [](double value) { return MakeTensor(DType::kFloat16, {1}, {value}); };
  const Node scale{.inputs = {"x", "w"}, .outputs = {"y"}, .lower = [](const NodeInputs& in) {
                     return Values{in[0] * in[1]};
                   }};
  start_.model = {Must(Graph::Create({.inputs = {{"x", DType::kFloat16}},
                                      .outputs = {{"y", DType::kFloat16}},
                                      .weights = {{"w", half(1).type(), true}},
                                      .nodes = {scale}})),
                  {half(1)}};
  options_.optimizer = {Adam{}, 1e-4};  // A fifth of the gap to the float16 below 1.
  for (int call = 0; call < 100; ++call)
    start_ = Must(Train(start_, {{{"x", half(1)}, {"t", half(0)}}}));
  EXPECT_TRUE(Close(start_.model.weights[0], half(0.99), 3e-4));
}

TEST_F(TrainerTest, NamesTheFaultInItsDataAndOptions) {
  EXPECT_THAT(Train(start_, {{{"x", x_}}}), FailsWith(kInvalidArgument, "target 't' is missing"));
  EXPECT_THAT(Train(start_, {{{"x", x_}, {"t", t_.Rows(0, 9)}}}),
              FailsWith(kInvalidArgument, "'t' has 9"));
  EXPECT_THAT(Train(start_, {{{"x", x_}, {"t", x_}}}),
              FailsWith(kInvalidArgument, "must be float64[10, 1]"));
  EXPECT_THAT(Train(start_, {Rows(0, 0)}), FailsWith(kInvalidArgument, "no rows"));
  EXPECT_THAT(Train(start_, {Rows(0, 1), {{"x", x_}}}),
              FailsWith(kInvalidArgument, "chunk 1: 't' is missing"));
  options_.trainable = {"v"};
  EXPECT_THAT(Train(), FailsWith(kNotFound, "no weight 'v'"));
  options_.optimizer.learning_rate = NAN;
  EXPECT_THAT(Train(), FailsWith(kInvalidArgument, "learning rate"));
}

TEST_F(TrainerTest, DivergenceGivesNoModel) {
  options_.optimizer = {Sgd{}, 1e200};
  options_.epochs = 5;
  EXPECT_THAT(Train(), FailsWith(kFailedPrecondition, "at step 2"));
  options_.optimizer = {Sgd{}, 1e308, 100};
  options_.epochs = 1;
  EXPECT_THAT(Train(), FailsWith(kFailedPrecondition, "weight 'w' is not finite"));
}

}  // namespace
}  // namespace gradwire
