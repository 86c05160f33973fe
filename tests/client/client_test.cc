// Tensors, and each call of the client.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <semaphore>
#include <stop_token>

#include "tests/client/support.h"

namespace gradwire::client {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""h;
using Code = absl::StatusCode;

// y = w * x^3, for a vector x and w = 2.
std::string PutCubic() {
  GraphBuilder graph;
  const Value x = graph.Input("x", DType::kFloat64, {"n"});
  graph.Output("y", graph.Weight("w", Tensor::Scalar(2.0)) * graph.Name("cube", x * x * x), {"n"});
  return Put(graph);
}

Tensor Vector(absl::Span<const double> elements) { return Tensor::Vector(elements); }
Tensors OneAndTwo() { return {{"x", Vector({1, 2})}}; }

TEST(Tensor, ViewsOnlyAsItsOwnType) {
  const Tensor flags = Tensor::Vector<bool>({true, false, true});
  EXPECT_THAT(Ok(flags.As<bool>()), testing::ElementsAre(true, false, true));
  ExpectError(flags.As<float>().status(), Code::kInvalidArgument, "of float32, got bool[3]");
}

TEST(Tensor, RefusesPartsThatDoNotFit) {
  const auto expect = [](const absl::Status& status, const std::string& text) {
    ExpectError(status, Code::kInvalidArgument, text);
  };
  expect(Tensor::Of<float>({2, 2}, {1, 2, 3}).Validate(), "4 elements for float32[2, 2], got 3");
  expect(Tensor(DType::kInt32, {1}, "abcde").Validate(), "5 bytes");
  expect(Tensor(DType::kInt32, {-1}, "").Validate(), "int32[-1]");
  expect(Tensor(DType::kInt32, {int64_t{1} << 62}, "").Validate(), "no tensor can");
  expect(Tensor::Sparse({3}, Vector({0}), Vector({1})).Validate(), "int64[1, 1], got float64[1]");
  expect(Tensor::FromDoubles(DType::kUint8, {}, {256}).status(), "uint8 cannot hold 256");
  expect(Tensor::FromDoubles(DType::kBool, {}, {2}).status(), "bool cannot hold 2");
  expect(Tensor::FromDoubles(DType::kInt64, {}, {NAN}).status(), "cannot hold nan");
  expect(TestClient().Evaluate("any", {{"x", Tensor::Of<float>({2}, {1})}}).status(), "tensor 'x'");
}

TEST(Tensor, ConvertsFloat16) {
  const auto bits = [](double number) {
    const Tensor half = Ok(Tensor::FromDoubles(DType::kFloat16, {}, {number}));
    return Ok(half.As<Float16>())[0].bits;
  };
  EXPECT_EQ(bits(-2), 0xc000);
  EXPECT_EQ(bits(0x1p-24), 1);
  EXPECT_EQ(bits(1 + 0x1p-11), 0x3c00);  // Ties go to even.
  EXPECT_EQ(bits(1 + 0x3p-11), 0x3c02);
  EXPECT_EQ(bits(65519), 0x7bff);
  EXPECT_EQ(bits(65520), 0x7c00);
  EXPECT_TRUE(std::isnan(Tensor::Scalar(Float16{bits(NAN)}).ToDoubles()[0]));
  for (uint16_t pattern = 0; pattern <= 0x7c00; ++pattern) {
    ASSERT_EQ(bits(Tensor::Scalar(Float16{pattern}).ToDoubles()[0]), pattern);
  }
}

TEST(Client, CarriesEveryDType) {
  GraphBuilder graph;
  Tensors inputs;
#define DECLARE(enumerator, number, type, name)                              \
  graph.Output(name "_out", graph.Input(name, DType::enumerator, {3}), {3}); \
  inputs[name] = Ok(Tensor::FromDoubles(DType::enumerator, {3}, {1, 0, 1}));
  GRADWIRE_CLIENT_DTYPES(DECLARE)
  const Tensors outputs = Ok(TestClient().Evaluate(Put(graph), inputs)).tensors;
  for (const auto& [name, input] : inputs) {
    EXPECT_EQ(outputs.at(name + "_out").dtype(), input.dtype());
    ExpectTensor(outputs.at(name + "_out"), {3}, {1, 0, 1});
  }
}

TEST(Client, DescribesListsAndDeletes) {
  const Client client = TestClient();
  const std::string name = PutCubic();
  const GraphInfo info = Ok(client.Describe(name));
  EXPECT_EQ(info.inputs.at(0).name, "x");
  EXPECT_EQ(info.inputs.at(0).shape, Dimensions{"n"});
  EXPECT_EQ(info.outputs.at(0).dtype, DType::kFloat64);
  EXPECT_EQ(info.weights.at(0).name, "w");
  EXPECT_TRUE(info.weights.at(0).trainable);
  EXPECT_LT(std::chrono::abs(std::chrono::system_clock::now() - info.versions.at(0).create_time),
            1h);
  EXPECT_EQ(Ok(client.List()).at(name).latest.number, info.version);

  EXPECT_EQ(client.Delete(name), absl::OkStatus());
  ExpectError(client.Describe(name).status(), Code::kNotFound, name);
  ExpectError(client.Weights(name).status(), Code::kNotFound, name);
  ExpectError(client.Delete(name), Code::kNotFound, name);
}

TEST(Client, GivesTheServersInfo) {
  const ServerInfo info = Ok(TestClient().Info());
  EXPECT_THAT(info.devices, testing::Contains(info.device));
  EXPECT_GT(info.threads, 0);
  EXPECT_GT(info.limits.at("max_message_bytes"), 4 << 20);
}

TEST(Client, PutsTextWhosePiecesWouldSplitACharacter) {
  std::string text = "#";
  while (text.size() < (2 << 20)) text += "é";
  text +=
      "\n<ir_version: 8, opset_import: [\"\" : 17]> g (float[2] x) => (float[2] y) {y = Neg(x)}";
  EXPECT_EQ(Ok(TestClient().PutText("text", text)).inputs.at(0).shape, Dimensions{2});
}

TEST(Client, GivesTheServersReasonForRefusingAnUpload) {
  const std::string junk(20 << 20, 'x');
  ExpectError(TestClient().Put("bad name", junk).status(), Code::kInvalidArgument, "bad name");
  EXPECT_EQ(TestClient().Put("empty", "").status().code(), Code::kInvalidArgument);
}

TEST(Client, CarriesModelsTensorsAndWeightsPastGrpcsDefaultLimit) {
  Doubles numbers(1 << 20);
  std::ranges::iota(numbers, 0);
  const Tensor large = Vector(numbers);
  GraphBuilder graph;
  const Value x = graph.Input("x", DType::kFloat64, {"n"});
  graph.Output("y", x * graph.Weight("one", Vector({1})) + x - graph.Weight("w", large), {"n"});
  const std::string name = Put(graph);
  const Client client = TestClient();
  EXPECT_TRUE(Ok(client.Evaluate(name, {{"x", large}})).tensors.at("y").bytes() == large.bytes());
  const Tensors weights = Ok(client.Weights(name)).tensors;
  EXPECT_TRUE(weights.at("w").bytes() == large.bytes());
  ExpectTensor(weights.at("one"), {1}, {1});
  EXPECT_EQ(Ok(client.Weights(name, {"one"})).tensors.size(), 1);
}

TEST(Client, GivesEveryKindOfDerivative) {
  const std::string name = PutCubic();
  const auto ask = [&](const GradientOptions& options) {
    GradientResult result = Ok(TestClient().Gradient(name, OneAndTwo(), options));
    ExpectTensor(result.value, {2}, {2, 16});
    return result;
  };
  const Tensors along = {{"x", Vector({1, -1})}};
  using enum GradientKind;
  ExpectTensor(ask({.wrt = {"x"}}).gradients.at("x"), {2}, {6, 24});
  ExpectTensor(ask({.wrt = {"w"}, .cotangent = Vector({1, -1})}).gradients.at("w"), {}, {-7});
  ExpectTensor(ask({.kind = kPerExample, .wrt = {"w"}}).gradients.at("w"), {2}, {1, 8});
  ExpectTensor(ask({.kind = kJvp, .tangents = along}).tensor, {2}, {6, -24});
  for (const Mode mode : {Mode::kAuto, Mode::kForward, Mode::kReverse}) {
    ExpectTensor(ask({.kind = kJacobian, .wrt = {"x"}, .mode = mode}).gradients.at("x"), {2, 2},
                 {6, 0, 0, 24});
  }
  ExpectTensor(ask({.kind = kHessian, .wrt = {"x", "w"}}).gradients.at("w,x"), {2, 2},
               {3, 0, 0, 12});
  ExpectTensor(ask({.kind = kHvp, .tangents = along}).gradients.at("x"), {2}, {12, -24});
  ExpectTensor(ask({.kind = kDerivative, .wrt = {"x", "x", "w"}}).tensor, {2, 2, 2},
               {6, 0, 0, 0, 0, 0, 0, 12});
}

TEST(Client, InfersShapes) {
  GraphBuilder graph;
  const Value x = graph.Input("x", DType::kFloat32, {"n"});
  graph.Output("y", Reshape(x, graph.Input("sizes", DType::kInt64, {2})), {"a", "b"});
  const std::string name = Put(graph);
  const Tensors sizes = {{"sizes", Tensor::Vector<int64_t>({2, -1})}};
  EXPECT_EQ(Ok(TestClient().InferShapes(name, {{"x", {6}}}, sizes)).outputs.at(0).shape,
            (Dimensions{2, 3}));
  ExpectError(TestClient().InferShapes(name, {{"x", {6, 1}}}, sizes).status(),
              Code::kInvalidArgument, "'x'");
}

Tape Keep(const std::string& name) {
  return Ok(TestClient().EvaluateAndKeep(name, OneAndTwo(), {.of = "y", .wrt = {"x"}}));
}

TEST(Tape, GivesGradientsUntilItsLastUse) {
  Tape tape = Keep(PutCubic());
  ExpectTensor(tape.outputs().tensors.at("y"), {2}, {2, 16});
  ExpectTensor(Ok(tape.Gradient()).gradients.at("x"), {2}, {6, 24});
  ExpectTensor(Ok(tape.GradientAndRelease(Vector({0, 2}))).gradients.at("x"), {2}, {0, 48});
  ExpectError(tape.Gradient().status(), Code::kFailedPrecondition, "released");
}

TEST(Tape, IsReleasedOnceByWhicheverObjectEndsUpWithIt) {
  const std::string name = PutCubic();
  Tape kept = Keep(name);
  {
    Tape other = Keep(name);
    kept = std::move(other);
  }
  ExpectTensor(Ok(kept.Gradient()).gradients.at("x"), {2}, {6, 24});
  EXPECT_EQ(kept.Release(), absl::OkStatus());
  EXPECT_EQ(kept.handle(), "");
}

TEST(Tape, FreesTheServersMemoryWhenDestroyed) {
  const std::string name = PutCubic();
  const Client client = TestClient();
  // A tape holds at least one tensor as large as x, so the server has no room for 20.
  const Tensors inputs = {
      {"x",
       Vector(Doubles(Ok(client.Info()).limits.at("max_tape_bytes") / 16 / sizeof(double), 1))}};
  const auto keep = [&] { return client.EvaluateAndKeep(name, inputs, {.of = "y", .wrt = {"x"}}); };
  for (int i = 0; i < 20; ++i) ASSERT_EQ(keep().status(), absl::OkStatus());

  std::vector<absl::StatusOr<Tape>> held(20);
  std::ranges::generate(held, keep);
  EXPECT_EQ(held.back().status().code(), Code::kResourceExhausted);
}

TEST(Tape, PassesOnItsTimeToLive) {
  const TapeOptions too_long = {.of = "y", .wrt = {"x"}, .ttl = 10000h};
  ExpectError(TestClient().EvaluateAndKeep(PutCubic(), OneAndTwo(), too_long).status(),
              Code::kInvalidArgument, "ttl");
}

TEST(Session, GoesOnAfterARequestFails) {
  const std::string name = PutCubic();
  Session session = TestClient().OpenSession();
  for (const double x : {1, 2, 3}) {
    const Tensors inputs = {{"x", Vector({x})}};
    ExpectTensor(Ok(session.Evaluate(name, inputs, {.outputs = {"cube"}})).tensors.at("cube"), {1},
                 {x * x * x});
    ExpectTensor(Ok(session.Gradient(name, inputs, {.wrt = {"x"}})).gradients.at("x"), {1},
                 {6 * x * x});
    ExpectError(session.Evaluate("absent", inputs).status(), Code::kNotFound, "absent");
    ExpectError(session.Gradient(name, inputs, {.wrt = {"q"}}).status(), Code::kNotFound, "'q'");
  }
}

TEST(Client, ATimeoutEndsACallThatWouldNotEnd) {
  GraphBuilder graph;
  const Value x = graph.Input("x", DType::kFloat64, {"n"});
  const auto positive = [](const Value& v) { return SquaredNorm(v) > 0; };
  graph.Output("y", WhileLoop(positive, [](const Value& v) { return Cos(v); }, x), {"n"});
  const std::string name = Put(graph);
  const Tensors endless = {{"x", Vector(Doubles(10000, 1))}};

  const Client hasty = TestClient().WithTimeout(50ms);
  EXPECT_EQ(hasty.Evaluate(name, endless).status().code(), Code::kDeadlineExceeded);
  Session session = hasty.OpenSession();
  EXPECT_EQ(session.Evaluate(name, endless).status().code(), Code::kDeadlineExceeded);

  // The session starts another stream. On a busy machine, that too may time out.
  absl::Status next;
  for (int tries = 0; tries < 200 && !absl::IsNotFound(next); ++tries) {
    next = session.Evaluate("absent", {}).status();
  }
  ExpectError(next, Code::kNotFound, "absent");
}

TEST(Client, AStopCancelsCallsAndStreams) {
  std::stop_source stop;
  const Client client = TestClient().WithStop(stop.get_token());
  const std::string name = PutCubic();
  EXPECT_EQ(client.Weights(name).status(), absl::OkStatus());
  stop.request_stop();
  EXPECT_EQ(client.Describe(name).status().code(), Code::kCancelled);
  EXPECT_EQ(client.Weights(name).status().code(), Code::kCancelled);
}

TEST(Client, NamesAServerThatItCannotReach) {
  const std::string address = "unix:" + testing::TempDir() + "gradwire-client-test/absent";
  const Client client(address);
  ExpectError(client.Info().status(), Code::kUnavailable, address);
  ExpectError(client.Put("g", "model").status(), Code::kUnavailable, address);
  ExpectError(client.OpenSession().Evaluate("g", {}).status(), Code::kUnavailable, address);
}

// For the cubic, whose best w is then 5.
Tensors TrainingData() { return {{"x", Vector({1, -1})}, {"target", Vector({5, -5})}}; }

TrainOptions TwoSteps() {
  return {.loss = MeanSquaredError{"y", "target"},
          .optimizer = Sgd{.learning_rate = 0.25},
          .epochs = 2};
}

TEST(Train, PublishesAVersionAndKeepsTheOld) {
  const Client client = TestClient();
  const std::string name = PutCubic();
  const TrainResult result = Ok(client.Train(name, TrainingData(), TwoSteps()));
  EXPECT_EQ(result.steps, 2);
  EXPECT_EQ(result.history.losses, (Doubles{9, 2.25}));
  const VersionedTensors weights = Ok(client.Weights(name));
  EXPECT_EQ(weights.version, result.version);
  ExpectTensor(weights.tensors.at("w"), {}, {4.25});
  EXPECT_EQ(Ok(client.Describe(name)).versions.back().loss, result.loss);

  const int64_t old = result.parent_version;
  ExpectTensor(Ok(client.Weights(name, {}, old)).tensors.at("w"), {}, {2});
  ExpectTensor(Ok(client.Evaluate(name, OneAndTwo(), {.version = old})).tensors.at("y"), {2},
               {2, 16});
  EXPECT_EQ(Ok(client.Gradient(name, OneAndTwo(), {.wrt = {"x"}, .version = old})).version, old);
}

ChunkSource SourceOf(std::vector<Chunk> chunks) {
  return [chunks = std::move(chunks), sent = size_t{0}] mutable {
    return sent < chunks.size() ? std::optional(chunks[sent++]) : std::nullopt;
  };
}

double WeightOf(const std::string& name, const VersionChoice& version = {}) {
  return Ok(TestClient().Weights(name, {}, version)).tensors.at("w").ToDoubles().at(0);
}

TEST(Train, GathersChunksAndReportsProgress) {
  Doubles losses;
  TrainOptions options = TwoSteps();
  options.progress = [&](const TrainProgress& progress) {
    if (progress.epoch_end) losses.push_back(progress.loss);
    return true;
  };
  const std::vector<Chunk> chunks(2, {.data = TrainingData()});
  EXPECT_EQ(Ok(TestClient().StreamTrain(PutCubic(), SourceOf(chunks), options)).steps, 2);
  EXPECT_EQ(losses, (Doubles{9, 2.25}));
  EXPECT_EQ(
      Ok(TestClient().StreamTrain(PutCubic(), SourceOf(chunks), options, StreamMode::kEachChunk))
          .steps,
      4);
}

TEST(Train, OnlineReportsAVersionWhileItsSourceWaits) {
  std::counting_semaphore<> published(1);
  TrainOptions options = TwoSteps();
  options.published = [&](const Published&) {
    published.release();
    return true;
  };
  const ChunkSource chunks = SourceOf({{TrainingData(), false, "a"}, {TrainingData(), false, "b"}});
  const ChunkSource patient = [&] {
    EXPECT_TRUE(published.try_acquire_for(std::chrono::minutes(1)));
    return chunks();
  };
  const std::string name = PutCubic();
  EXPECT_EQ(Ok(TestClient().StreamTrain(name, patient, options, StreamMode::kOnline)).version, 3);
}

TEST(Train, PublishesNothingIfItsSourceFails) {
  const std::string name = PutCubic();
  bool first = true;
  const ChunkSource failing = [&] -> absl::StatusOr<std::optional<Chunk>> {
    if (std::exchange(first, false)) return Chunk{.data = TrainingData()};
    return absl::DataLossError("a bad row");
  };
  ExpectError(TestClient().StreamTrain(name, failing, TwoSteps()).status(), Code::kDataLoss, "row");
  EXPECT_EQ(Ok(TestClient().Train(name, TrainingData(), TwoSteps())).parent_version, 1);
}

TEST(Train, ScoresValidationDataAndStopsEarly) {
  TrainOptions options = TwoSteps();
  options.epochs = 100;
  options.early_stopping = {.patience = 2};
  const Tensors validation = {{"x", Vector({1})}, {"target", Vector({4.25})}};
  const std::string name = PutCubic();
  const TrainResult result = Ok(TestClient().Train(name, TrainingData(), options, validation));
  EXPECT_EQ(result.best_epoch, 1);
  EXPECT_EQ(result.history.validation_losses.size(), 4);
  EXPECT_EQ(WeightOf(name), 4.25);
  EXPECT_EQ(Ok(TestClient().Describe(name)).versions.back().validation_loss, 0);
}

TEST(Versions, AreGuardedLabelledRolledBackAndDeleted) {
  const Client client = TestClient();
  const std::string name = PutCubic();
  const Tensors seven = {{"w", Tensor::Scalar(7.0)}};
  EXPECT_FALSE(Ok(client.SetWeights(name, seven, {.request_id = "once"})).repeated);
  EXPECT_TRUE(Ok(client.SetWeights(name, seven, {.request_id = "once"})).repeated);
  EXPECT_EQ(client.SetWeights(name, seven, {.expected_version = 1}).status().code(),
            Code::kAborted);
  EXPECT_EQ(Ok(client.ApplyGradients(name, seven, Sgd{0.5}, {.value = 2})).version, 3);
  EXPECT_EQ(WeightOf(name), 6);

  EXPECT_EQ(Ok(client.SetLabel(name, "prod", 2)).labels, Names{"prod"});
  EXPECT_EQ(Ok(client.List()).at(name).served_version, 2);
  EXPECT_EQ(WeightOf(name, "latest"), 6);
  EXPECT_EQ(client.DeleteLabel(name, "prod"), absl::OkStatus());

  EXPECT_EQ(Ok(client.Rollback(name)).origin, Origin::kRollback);
  EXPECT_EQ(WeightOf(name), 7);
  EXPECT_EQ(client.DeleteVersion(name, 3), absl::OkStatus());
  EXPECT_EQ(Ok(client.ListVersions(name)).size(), 3);
}

TEST(Train, IsCancelledByItsProgressFunction) {
  const std::string name = PutCubic();
  TrainOptions options = TwoSteps();
  options.epochs = 10'000'000;
  options.progress = [](const TrainProgress&) { return false; };
  ExpectError(TestClient().Train(name, TrainingData(), options).status(), Code::kCancelled,
              "progress");
  // This waits for its turn, so the other has ended, and without a version.
  EXPECT_EQ(Ok(TestClient().Train(name, TrainingData(), TwoSteps())).parent_version, 1);
}

TEST(Train, TakesEachLossAdamAndASchedule) {
  GraphBuilder graph;
  const Value x = graph.Input("x", DType::kFloat64, {"n", 2});
  const Value logits = x * graph.Weight("w", Vector({0, 0})) + graph.Weight("b", Vector({0, 0}));
  graph.Name("cost", SquaredNorm(graph.Output("logits", logits, {"n", 2}) - 3));
  const std::string name = Put(graph);
  const Client client = TestClient();
  Tensors data = {{"x", Tensor::Of<double>({1, 2}, {1, 1})}};
  EXPECT_EQ(Ok(client.Train(name, data, {.loss = "cost", .optimizer = Sgd{0}})).loss, 18);

  // With both betas 0, a step moves by the learning rate: 0.5, and then half of that.
  data["label"] = Tensor::Vector<int64_t>({1});
  const TrainOptions options = {.loss = CrossEntropy{"logits", "label"},
                                .optimizer = Adam{.learning_rate = 0.5, .beta1 = 0, .beta2 = 0},
                                .schedule = {.decay = Cosine{}},
                                .trainable = {"w"},
                                .epochs = 2};
  EXPECT_NEAR(Ok(client.Train(name, data, options)).history.losses.at(0), std::log(2), 1e-12);
  const Tensors weights = Ok(client.Weights(name)).tensors;
  ExpectTensor(weights.at("w"), {2}, {-0.75, 0.75}, 1e-7);
  ExpectTensor(weights.at("b"), {2}, {0, 0});
}

}  // namespace
}  // namespace gradwire::client
