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
  absl::StatusOr<Trained> Train(const Trained& from, const std::vector<DataChunk>& chunks) {
    GW_ASSIGN_OR_RETURN(trainer_, Trainer::Create(*engine_, {from}, options_));
    GW_RETURN_IF_ERROR(trainer_->Fit({chunks}));
    return trainer_->Result();
  }
  absl::StatusOr<Trained> Train() { return Train(start_, {Rows(0, 10)}); }

  Numbers Losses() const {
    Numbers losses;
    for (const EpochScore& score : trainer_->position().history) losses.push_back(score.loss);
    return losses;
  }

  DataChunk Rows(int64_t first, int64_t count) const {
    return {{"x", x_.Rows(first, count)}, {"t", t_.Rows(first, count)}};
  }

  static Numbers WeightsOf(const Trained& result) {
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
  std::unique_ptr<Trainer> trainer_;
  Trained start_{ModelOf(LinearGraph())};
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
  const Trained once = Must(Train());
  const Trained twice = Must(Train(once, {Rows(0, 4), Rows(4, 0), Rows(4, 6)}));
  EXPECT_EQ(WeightsOf(Must(Train(once, {Rows(0, 10)}))), WeightsOf(twice));
  options_.epochs = 2;
  const Trained whole = Must(Train());
  EXPECT_EQ(WeightsOf(whole), WeightsOf(twice));
  EXPECT_EQ(whole.state.steps, 8);
  options_.seed = 1;
  EXPECT_NE(WeightsOf(Must(Train())), WeightsOf(whole));
}

TEST_F(TrainerTest, GoesOnFromAnyCheckpointToTheSameBits) {
  options_.batch_size = 2;
  options_.accumulate = 2;
  options_.epochs = 40;
  options_.optimizer = {.rule = RmsProp{.momentum = 0.5}, .learning_rate = 0.05, .clip_norm = 1};
  options_.schedule = {.kind = Schedule::Kind::kCosine, .warmup_steps = 2};
  options_.early_stopping = {.patience = 2};
  const DataChunk training = Rows(0, 7);
  const DataChunk validation = Rows(7, 3);
  const Trainer::Data data = {{&training, 1}, {&validation, 1}};
  std::vector<TrainCheckpoint> checkpoints;
  trainer_ = Must(Trainer::Create(*engine_, {start_}, options_));
  Must(trainer_->Fit(data, {}, [&](const TrainProgress& /*progress*/) {
    checkpoints.push_back(Must(trainer_->Checkpoint()));
    return absl::OkStatus();
  }));
  const Numbers weights = WeightsOf(Must(trainer_->Result()));
  const Numbers losses = Losses();
  ASSERT_LT(losses.size(), 40);

  checkpoints.push_back({start_});  // A run that takes none.
  for (const TrainCheckpoint& checkpoint : checkpoints) {
    trainer_ = Must(Trainer::Create(*engine_, checkpoint, options_));
    Must(trainer_->Fit(data));
    EXPECT_EQ(WeightsOf(Must(trainer_->Result())), weights) << checkpoint.position.steps;
    EXPECT_EQ(Losses(), losses);
  }
}

// A large table takes the paths that visit only some rows, and a small one does not.
TEST_F(TrainerTest, ALargeEmbeddingTrainsAsItsFirstRowsAloneDo) {
  const Tensor table = RandomTensor(random_, {DType::kFloat64, {4096, 8}});
  const auto trained_rows = [&](int64_t rows) {
    const Node lookup{.inputs = {"w", "x"}, .outputs = {"y"}, .lower = [](const NodeInputs& in) {
                        return Values{Gather(in[0], in[1], 0)};
                      }};
    start_ = {{Must(Graph::Create({.inputs = {{"x", DType::kInt64}},
                                   .outputs = {{"y", DType::kFloat64}},
                                   .weights = {{"w", table.Rows(0, rows).type(), true}},
                                   .nodes = {lookup}})),
               {table.Rows(0, rows)}}};
    const DataChunk data = {{"x", I64({9}, {3, 1, 3, 0, 7, 7, 2, 3, 1})}, {"t", table.Rows(50, 9)}};
    return Must(Train(start_, {data})).model.weights[0];
  };
  options_.epochs = 3;
  options_.batch_size = 4;
  for (const Optimizer& optimizer :
       {Optimizer{Sgd{}, 0.5}, Optimizer{Adagrad{}, 0.1}, Optimizer{Adam{}, 0.1},
        Optimizer{.rule = Sgd{}, .learning_rate = 0.5, .clip_norm = 0.1}}) {
    options_.optimizer = optimizer;
    for (const int64_t accumulate : {1, 2}) {
      options_.accumulate = accumulate;
      const Tensor large = trained_rows(4096);
      EXPECT_TRUE(Close(large.Rows(0, 8), trained_rows(8), 1e-14));
      EXPECT_FALSE(Close(large.Rows(0, 8), table.Rows(0, 8), 1e-3));
      EXPECT_EQ(large.Rows(8, 4088).bytes(), table.Rows(8, 4088).bytes());
    }
  }
}

TEST_F(TrainerTest, AWeightCountsOnlyItsOwnSteps) {
  options_.trainable = {"w"};
  const Trained first = Must(Train());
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
  Must(Train(start_, {{{"x", x_}}}));
  EXPECT_EQ(Losses(), (Numbers{5, 4, 3}));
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
