// What the runtime adds to a loop's meaning: limits, checkpoints, sparse cotangents and kept tapes.

#include <cmath>
#include <thread>

#include "engine/runtime/kept_tape.h"
#include "engine/train/trainer.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

using enum absl::StatusCode;
using Kind = GradientCall::Kind;

// While a counter is below n: state = tanh(state * rate + shift), with each state's sum kept.
constexpr const char* kRecurrence = R"(
  g (double[N] x, double rate, int64 n) => (double y) <double shift = {0.01}> {
    go = Constant <value = bool {1}> ()
    most = Constant <value = int64 {1000000000}> ()
    last, sums = Loop(most, go, x) <body = trip (int64 i, bool on, double[N] state) => (bool more, double[N] next, double sum) {
      one = Constant <value = int64 {1}> ()
      done = Add(i, one)
      more = Less(done, n)
      scaled = Mul(state, rate)
      shifted = Add(scaled, shift)
      next = Tanh(shifted)
      sum = ReduceSum <keepdims = 0> (next)
    }>
    y = ReduceSum <keepdims = 0> (sums)
  })";

std::vector<NamedTensor> RecurrenceInputs(int64_t width, double trips) {
  std::mt19937 random(1);
  return {{"x", RandomTensor(random, {DType::kFloat64, {width}})},
          {"rate", F64({}, {0.99})},
          {"n", I64({}, {trips})}};
}

TEST(LoopTest, CheckpointsChangeNoDerivative) {
  constexpr int64_t kWidth = 512;
  constexpr int64_t kTrips = 2001;
  constexpr int64_t kBudget = 3 << 20;
  static_assert(kTrips * kWidth * 8 > 2 * kBudget);  // One state a trip is already too much.
  const Model model = ModelOf(kRecurrence);
  const auto inputs = RecurrenceInputs(kWidth, kTrips);
  const absl::string_view wrt[] = {"rate", "shift"};
  for (const Kind kind : {Kind::kVjp, Kind::kMixed}) {
    const GradientCall call{.inputs = inputs, .wrt = wrt, .kind = kind};
    const GradientResult expected = Must(Must(Engine::Create())->Gradient(model, call));
    const GradientResult actual =
        Must(Must(Engine::Create({.max_call_bytes = kBudget}))->Gradient(model, call));
    EXPECT_TRUE(Close(actual.value.tensor, expected.value.tensor, 0));
    for (size_t i = 0; i < expected.gradients.size(); ++i) {
      EXPECT_TRUE(Close(actual.gradients[i].tensor, expected.gradients[i].tensor, 1e-12));
    }
  }
}

TEST(LoopTest, CheckpointsLeaveRoomForThreeTapes) {
  const Model model = ModelOf(kRecurrence);
  const auto inputs = RecurrenceInputs(128, 5000);
  const absl::string_view wrt[] = {"rate", "rate", "rate"};
  const GradientCall call{
      .inputs = inputs, .wrt = wrt, .kind = Kind::kMixed, .mode = JacobianMode::kReverse};
  const GradientResult expected = Must(Must(Engine::Create())->Gradient(model, call));
  const GradientResult actual =
      Must(Must(Engine::Create({.max_call_bytes = 16 << 20}))->Gradient(model, call));
  EXPECT_TRUE(Close(actual.gradients[0].tensor, expected.gradients[0].tensor, 1e-10));
}

TEST(LoopTest, ManyLoopsShareTheRoomForCheckpoints) {
  std::string nodes;
  for (int i = 0; i < 16; ++i) {
    absl::StrAppend(&nodes, "x", i + 1, " = Loop(n, , x", i, ") <body = b (i, go, s) => (go, t)",
                    "{ u = Mul(s, rate) t = Sin(u) }>\n");
  }
  const Model model =
      ModelOf("g (double[N] x0, double rate, int64 n) => (double[N] x16) {" + nodes + "}");
  auto inputs = RecurrenceInputs(128, 1000);
  inputs[0].name = "x0";
  inputs[1].tensor = F64({}, {1.001});
  const absl::string_view wrt[] = {"rate"};
  const GradientCall call{.inputs = inputs, .wrt = wrt};
  const GradientResult expected = Must(Must(Engine::Create())->Gradient(model, call));
  const GradientResult actual =
      Must(Must(Engine::Create({.max_call_bytes = 16 << 20}))->Gradient(model, call));
  EXPECT_TRUE(Close(actual.gradients[0].tensor, expected.gradients[0].tensor, 1e-10));
}

TEST(LoopTest, AnEndlessOneMeetsTheLimitOrItsCancellation) {
  const Model model = ModelOf(kRecurrence);
  const auto inputs = RecurrenceInputs(1, 1e9);
  EXPECT_THAT(Must(Engine::Create({.max_loop_trips = 1000}))->Evaluate(model, {inputs}),
              FailsWith(kResourceExhausted, "limit of 1000 loop trips"));
  const std::stop_source stop;
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    stop.request_stop();
  });
  EXPECT_THAT(Must(Engine::Create({.max_loop_trips = 2'000'000'000}))
                  ->Evaluate(model, {inputs}, {stop.get_token()}),
              FailsWith(kCancelled, "cancelled"));
}

TEST(LoopTest, MoreTripsNeedNoMorePlans) {
  const Model model = ModelOf(kRecurrence);
  const auto engine = Must(Engine::Create());
  const auto built_by = [&](double trips) {
    const int64_t before = engine->plan_cache_stats().misses;
    Must(engine->Gradient(model, {.inputs = RecurrenceInputs(2, trips), .wrt = {"rate"}}));
    return engine->plan_cache_stats().misses - before;
  };
  const int64_t for_few = built_by(2'000);
  EXPECT_LT(built_by(20'000), for_few);
  EXPECT_EQ(built_by(20'000), 0);
}

TEST(KeptTapeTest, ServesManyBackwardPassesAndFreesItselfOnTheLast) {
  const Model model = ModelOf(kRecurrence);
  const auto engine = Must(Engine::Create());
  auto inputs = RecurrenceInputs(64, 100);
  const Tensor expected =
      Must(engine->Gradient(model, {.inputs = inputs, .wrt = {"rate"}})).gradients[0].tensor;
  const auto tape = Must(KeptTape::Record(*engine, model, {inputs}, "y", {"rate"}));
  inputs[1].tensor.SetDoubleAt(0, NAN);  // The tape has its own copy.
  const double slope = expected.DoubleAt(0);
  EXPECT_TRUE(Close(Must(tape->Backward(F64({2}, {2, -1}), false)).gradients[0].tensor,
                    {2 * slope, -slope}, 1e-14));
  EXPECT_THAT(tape->Backward(F32({}, {1}), true), FailsWith(kInvalidArgument, "must be float64[]"));
  const int64_t whole = tape->bytes();
  EXPECT_TRUE(Close(Must(tape->Backward({}, true)).gradients[0].tensor, expected, 0));
  EXPECT_LT(tape->bytes(), whole / 10);
  EXPECT_THAT(tape->Backward({}, false), FailsWith(kFailedPrecondition, "last time"));
}

TEST(LoopTest, TapeMemoryFollowsTheRowsReadAndNotTheTable) {
  const Model model = ModelOf(R"(
    g (double[T, 8] table, int64 n) => (double y) {
      go = Constant <value = bool {1}> ()
      zero = Constant <value = double {0}> ()
      y = Loop(n, go, zero) <body = trip (int64 i, bool on, double sum) => (bool more, double next) {
        more = Identity(on)
        row = Gather(table, i)
        square = ReduceSumSquare <keepdims = 0> (row)
        next = Add(sum, square)
      }>
    })");
  constexpr int64_t kRows = 20'000;
  std::mt19937 random(1);
  const Tensor table = RandomTensor(random, {DType::kFloat64, {kRows, 8}});
  // A dense cotangent for each trip, added to the sum so far, would need three tables at once.
  const auto engine = Must(Engine::Create({.max_call_bytes = table.type().bytes() * 3 / 2}));
  const std::vector<NamedTensor> inputs = {{"table", table}, {"n", I64({}, {301})}};
  Numbers expected = ToNumbers(table);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] *= i < size_t{301} * 8 ? 2 : 0;
  EXPECT_TRUE(
      Close(Must(engine->Gradient(model, {.inputs = inputs, .wrt = {"table"}})).gradients[0].tensor,
            expected, 0));
}

TEST(LoopTest, WorkThatIsTheSameInEveryTripIsDoneOnce) {
  const Model model = ModelOf(R"(
    g (float[8, T] columns, int64 n) => (double y) {
      go = Constant <value = bool {1}> ()
      zero = Constant <value = double {0}> ()
      y = Loop(n, go, zero) <body = trip (int64 i, bool on, double sum) => (bool more, double next) {
        more = Identity(on)
        wide = Cast <to = 11> (columns)
        table = Transpose(wide)
        row = Gather(table, i)
        square = ReduceSumSquare <keepdims = 0> (row)
        next = Add(sum, square)
      }>
    })");
  constexpr int64_t kTrips = 100'000;  // A pass over the table in each would take minutes.
  std::mt19937 random(1);
  const Tensor columns = RandomTensor(random, {DType::kFloat32, {8, kTrips}});
  Numbers expected = ToNumbers(columns);
  for (double& element : expected) element *= 2;
  const std::vector<NamedTensor> inputs = {{"columns", columns}, {"n", I64({}, {kTrips})}};
  const auto result =
      Must(Engine::Create())->Gradient(model, {.inputs = inputs, .wrt = {"columns"}});
  EXPECT_TRUE(Close(Must(result).gradients[0].tensor, expected, 0));
}

TEST(LoopTest, Float16IsRoundedAfterEveryTrip) {
  const Model model = ModelOf(R"(
    g (float16 x, float16 step, int64 n) => (float16 y) {
      go = Constant <value = bool {1}> ()
      y = Loop(n, go, x) <body = trip (int64 i, bool on, float16 sum) => (bool more, float16 next) {
        more = Identity(on)
        next = Add(sum, step)
      }>
    })");
  const auto half = [](double value) { return MakeTensor(DType::kFloat16, {}, {value}); };
  const std::vector<NamedTensor> inputs = {
      {"x", half(2000)}, {"step", half(1)}, {"n", I64({}, {99})}};
  // 2049 is not a float16, and rounds down.
  EXPECT_TRUE(
      Close(Must(Must(Engine::Create())->Evaluate(model, {inputs}))[0].tensor, Numbers{2048}, 0));
}

TEST(LoopTest, NoTripsGiveScanOutputsTheShapeThatTheDataDecides) {
  const Model model = ModelOf(R"(
    g (int64 n, int64[2] shape, double[6] x) => (double[] y) {
      go = Constant <value = bool {1}> ()
      y = Loop(n, go) <body = trip (int64 i, bool on) => (bool more, float[] row) {
        more = Identity(on)
        row = Reshape(x, shape)
      }>
    })");
  const std::vector<NamedTensor> inputs = {
      {"n", I64({}, {0})}, {"shape", I64({2}, {3, 2})}, {"x", F64({6}, Numbers(6))}};
  EXPECT_EQ(Must(Must(Engine::Create())->Evaluate(model, {inputs}))[0].tensor.type(),
            (TensorType{DType::kFloat64, {0, 3, 2}}));
}

TEST(LoopTest, AConstantInsideASubgraphHasNoDerivative) {
  const Model model = ModelOf(R"(
    g (bool b) => (double y) {
      k = Constant <value = double {3}> ()
      y = If(b) <then_branch = t () => (double p) { p = Mul(k, k) }, else_branch = e () => (double q) { q = Neg(k) }>
    })");
  const std::vector<NamedTensor> inputs = {{"b", MakeTensor(DType::kBool, {}, {1})}};
  EXPECT_THAT(Must(Engine::Create())->Gradient(model, {.inputs = inputs, .wrt = {"k"}}),
              FailsWith(kInvalidArgument, "'k', a constant"));
}

TEST(LoopTest, TrainingNeverWritesToAConstantThatABranchReturns) {
  const Model model = ModelOf(R"(
    g (bool[N] flat) => (double loss) <double w = {2}> {
      k = Constant <value = double {7}> ()
      loss = If(flat) <then_branch = t () => (double p) { p = Identity(k) }, else_branch = e () => (double q) { q = Mul(w, w) }>
    })");
  const auto engine = Must(Engine::Create());
  const auto trainer = Must(Trainer::Create(
      *engine, {{model}},
      {.loss = {.tensor = "loss"}, .optimizer = {Sgd{}, 0}, .batch_size = 1, .shuffle = false}));
  const DataChunk data = {{"flat", MakeTensor(DType::kBool, {3}, {1, 0, 1})}};
  Must(trainer->Fit({.training = {data}}));
  EXPECT_EQ(trainer->position().history.at(0).loss, 6);
}

}  // namespace
}  // namespace gradwire
