// If and Loop, and the scopes of their names.
#include <numeric>

#include "engine/train/trainer.h"
#include "tests/engine/onnx/probe.h"

namespace gradwire {
namespace {

using testing::ElementsAre;
using Kind = GradientCall::Kind;

TEST(IfTest, RunsOnlyTheBranchTaken) {
  const auto model = ImportGraph(R"(g (bool c, double[2] x, double w, int64 i) => (double[] y) {
      y = If<then_branch = a () => (t) { t = Mul(x, w) },
             else_branch = b () => (t) { t = Gather(x, i) }>(c) })");
  const auto at = [&](bool condition, int64_t index) {
    return Probe(
        model,
        {{"c", Flag(condition)}, {"x", List({2, 3})}, {"w", Number(5)}, {"i", Count(index)}});
  };
  EXPECT_THAT(at(true, 9).Value(), ElementsAre(10, 15));
  EXPECT_THAT(at(true, 9).Derive({"x", "w"}), ElementsAre(5, 5, 5));
  EXPECT_THAT(at(false, 1).Derive({"x", "w"}), ElementsAre(0, 1, 0));
  ExpectError(at(false, 9).Evaluate().status(), kInvalid, "node 'y' (If): node 't' (Gather)");
}

TEST(IfTest, AnOutputMayBeAnOuterValueOrConstant) {
  const auto model = ImportGraph(R"(g (bool c, double x) => (double y) {
      seven = Constant<value = double {7}>()
      p, q = If<then_branch = a () => (x, x) {}, else_branch = b () => (seven, x) {}>(c)
      y = Mul(p, q) })");
  EXPECT_THAT(Probe(model, {{"c", Flag(true)}, {"x", Number(3)}}).Derive({"x"}), ElementsAre(6));
  EXPECT_THAT(Probe(model, {{"c", Flag(false)}, {"x", Number(3)}}).Derive({"x"}), ElementsAre(7));
}

TEST(ScopeTest, InnerNamesShadowOuterOnes) {
  const Probe probe(ImportGraph(R"(g (double x, int64 n) => (double y) <int64 k = {100}> {
      t = Neg(x)
      z = Loop<body = b (k, go, x) => (go, y) {
        count = Cast<to = 11>(k)
        t = Add(t, count)  # It reads the outer t.
        y = Add(x, t) }>(n, , x)
      y = Mul(z, t) })"),
                    {{"x", Number(2)}, {"n", Count(4)}});
  EXPECT_THAT(probe.Value("t"), ElementsAre(-2));
  EXPECT_THAT(probe.Value("z"), ElementsAre(2 - 8 + 6));
  EXPECT_THAT(probe.Derive({"x"}), ElementsAre(6));  // Of (6 - 3x) * -x.
}

TEST(ScopeTest, OuterConstantsStillFold) {
  const auto model =
      ImportGraph(R"(g (double[4] x, int64 n) => (double[4] y) <int64[1] flat = {4}> {
      square = Constant<value_ints = [2, 2]>()
      y = Loop<body = b (i, go, v) => (go, next) {
        m = Reshape(v, square)
        t = Transpose(m)
        next = Reshape(t, flat) }>(n, , x) })");
  ASSERT_TRUE(model.ok()) << model.status();
  EXPECT_THAT(model->graph->nodes().back().inputs, ElementsAre("n", "", "x"));
  EXPECT_THAT(Probe(model, {{"x", List({1, 2, 3, 4})}, {"n", Count(3)}}).Value(),
              ElementsAre(1, 3, 2, 4));
}

TEST(ScopeTest, WeightsInsideAreClassifiedByUse) {
  const Probe probe(
      ImportGraph(R"(g (double x, bool c) => (double y) <double bound = {9}, double outer = {5}> {
      y = If<then_branch = a () => (t) <double w = {2}> {
               small = Less(x, bound)
               scaled = Mul(w, outer)
               t = Where(small, scaled, x) },
             else_branch = b () => (t) <double w = {3}> { t = Mul(w, x) }>(c) })"),
      {{"x", Number(4)}, {"c", Flag(true)}});
  EXPECT_THAT(probe.Weights(), ElementsAre("bound", "outer*", "w*", "w#2*"));
  // Attributes are read in the order of their names, so the first w is that of else_branch.
  EXPECT_THAT(probe.Derive({"outer", "w", "w#2"}), ElementsAre(2, 0, 5));
}

TEST(ScopeTest, AWeightInsideALoopTrains) {
  const auto model = ImportGraph(R"(g (double[N] x) => (double[N] y) <int64 n = {3}> {
      y = Loop<body = b (i, go, v) => (go, next) <double w = {1}> {
        next = Mul(v, w) }>(n, , x) })");
  ASSERT_TRUE(model.ok()) << model.status();
  const auto trainer = Trainer::Create(SharedEngine(), {{*model}},
                                       {.loss = {Loss::Kind::kMeanSquaredError, "y", "target"},
                                        .optimizer = {.rule = Sgd{}, .learning_rate = 1e-3},
                                        .epochs = 100});
  ASSERT_TRUE(trainer.ok()) << trainer.status();
  const DataChunk data = {{"x", List({1, 2})}, {"target", List({8, 16})}};
  ASSERT_EQ((*trainer)->Fit({.training = {data}}), absl::OkStatus());
  EXPECT_NEAR((*trainer)->Result().value().model.weights[0].DoubleAt(0), 2, 1e-9);
}

TEST(LoopTest, NoTripsKeepTheCarriedValuesAndTheTrueTrailingSizes) {
  const auto model =
      ImportGraph(R"(g (double[N] x, int64 n, bool c) => (double[] y, double[] rows) {
      y, rows = Loop<body = b (i, go, v) => (go, next, row) {
        next = Add(v, v)
        row = Concat<axis = 0>(v, x) }>(n, c, x) })");
  for (const auto& [count, condition] : {std::pair(0, true), {-1, true}, {5, false}}) {
    const Probe probe(model, {{"x", List({1, 2, 3})}, {"n", Count(count)}, {"c", Flag(condition)}});
    EXPECT_THAT(probe.Value(), ElementsAre(1, 2, 3));
    EXPECT_THAT(probe.Derive({"x"}), ElementsAre(1, 1, 1));
    EXPECT_EQ(probe.Type("rows"), "float64[0, 6]");
  }
}

TEST(LoopTest, TheCounterAsAScanOutputHasEachTripsOwnValue) {
  const Probe probe(ImportGraph(R"(g (int64 n) => (int64[] y) {
      y = Loop<body = b (i, go) => (go, i) {}>(n) })"),
                    {{"n", Count(70)}});
  Numbers expected(70);
  std::ranges::iota(expected, 0);
  EXPECT_EQ(probe.Value(), expected);
  EXPECT_EQ(probe.Type(), "int64[70]");
}

TEST(LoopTest, ThreeToTheFourthUnderIf) {
  const Probe probe(ImportGraph(R"(g (double x) => (double y) <int64 n = {7}, int64 four = {4}> {
      one = Constant<value = double {1}>()
      y = Loop<body = b (i, go, v) => (go, next) {
        early = Less(i, four)
        next = If<then_branch = a () => (t) { t = Mul(v, x) }, else_branch = b () => (v) {}>(early)
      }>(n, , one) })"),
                    {{"x", Number(3)}});
  EXPECT_THAT(probe.Value(), ElementsAre(81));
  EXPECT_THAT(probe.Derive({"x"}), ElementsAre(108));
  EXPECT_THAT(probe.Derive({"x", "x", "x"}, Kind::kMixed), ElementsAre(72));
  probe.ExpectSmoothIn({"x"});
}

TEST(LoopTest, ACarriedValueMayChangeItsShape) {
  const Probe probe(ImportGraph(R"(g (double[1] x, int64 n) => (double[] y) {
      y = Loop<body = b (i, go, v) => (go, next) {
        scaled = Mul(v, x)
        next = Concat<axis = 0>(x, scaled) }>(n, , x) })"),
                    {{"x", List({2})}, {"n", Count(4)}});
  EXPECT_THAT(probe.Value(), ElementsAre(2, 4, 8, 16, 32));
  EXPECT_THAT(probe.Derive({"x"}, Kind::kJacobian), ElementsAre(1, 4, 12, 32, 80));
  probe.ExpectSmoothIn({"x"});
}

TEST(LoopTest, AScanOutputMayNot) {
  const Probe probe(ImportGraph(R"(g (double[1] x, int64 n) => (double[] y) {
      last, y = Loop<body = b (i, go, v) => (go, next, v) {
        next = Concat<axis = 0>(x, v) }>(n, , x) })"),
                    {{"x", List({2})}, {"n", Count(2)}});
  ExpectError(probe.Evaluate().status(), kInvalid, "began as float64[1] but became float64[2]");
}

// y is the sum of the squares of the first n elements, and the last trip reads the last of them.
void ExpectSumOfSquares(const absl::StatusOr<Model>& model, int trips, int length) {
  SCOPED_TRACE(absl::StrCat(trips, " trips over ", length));
  Numbers x(length);
  std::ranges::iota(x, 1);
  Numbers gradient(length);
  for (int i = 0; i < trips; ++i) gradient[i] = 2 * x[i];
  const Probe probe(model, {{"x", List(x)}, {"n", Count(trips)}});
  EXPECT_THAT(probe.Value(), ElementsAre(trips * (trips + 1) * (2 * trips + 1) / 6));
  EXPECT_EQ(probe.Value("read"), Numbers(x.begin(), x.begin() + trips));
  EXPECT_EQ(probe.Derive({"x"}), gradient);
  EXPECT_EQ(probe.Derive({"x"}, Kind::kJacobian, JacobianMode::kForward), gradient);
}

TEST(LoopTest, MayEndAnywhereInAnUnrolledBlock) {
  for (const auto& [count, again] : {std::pair("n", "Identity(go)"), {"many", "Less(done, n)"}}) {
    const auto model = ImportGraph(absl::StrCat(
        R"(g (double[N] x, int64 n) => (double y) <int64 one = {1}, int64 many = {1000}> {
          zero = Constant<value = double {0}>()
          y, read = Loop<body = b (i, go, total) => (again, next, element) {
            element = Gather(x, i)
            square = Mul(element, element)
            next = Add(total, square)
            done = Add(i, one)
            again = )",
        again, "}>(", count, ", , zero) }"));
    for (const int trips : {1, 3, 4, 5, 7, 8, 9, 31, 32, 33, 63, 64, 65, 70}) {
      ExpectSumOfSquares(model, trips, 100);
      ExpectSumOfSquares(model, trips, trips);
    }
    ExpectError(Probe(model, {{"x", List(Numbers(40))}, {"n", Count(41)}}).Evaluate().status(),
                kInvalid, "node 'element' (Gather)");
  }
}

TEST(ControlRefusalsTest, GraphsThatDoNotFitTheirNodes) {
  for (const auto& [nodes, message] : std::vector<std::pair<const char*, const char*>>{
           {"y = If<then_branch = a () => (x) {}>(c)", "(If): attribute 'else_branch' is missing"},
           {"y = If<then_branch = 1, else_branch = b () => (x) {}>(c)", "must be a graph"},
           {"y = If<then_branch = a () => (x) {}, else_branch = b () => (x, x) {}>(c)",
            "'else_branch' must have 0 inputs and 1 outputs, not 0 and 2"},
           {"y = If<then_branch = a (p) => (x) {}, else_branch = b () => (x) {}>(c)",
            "not 1 and 1"},
           {"y = If<then_branch = a () => (x) {}, else_branch = b () => (x) {}>(c, c)",
            "inputs must be 1, not 2"},
           {"y = Loop<body = b (i, go) => (go, x) {}>(n, c, x)",
            "must have 3 inputs and 2 outputs"},
           {"y = Loop<body = b (i, go, v) => (v) {}>(n, c, x)", "not 3 and 1"},
           {"y = Loop<body = b (i, go, v, w) => (go, v) {}>(n, c, x, x)", "2 or more, not 1"},
           {"y, z = Loop<body = b (i, go, v, w) => (go, v, w) {}>(n, c, , x)",
            "input 2 is missing"},
           {"y = Loop<body = b (i, i) => (c, x) {}>(n)", "'i' is defined twice"},
           {"y = Loop<body = b (i, go) => (go, t) {}>(n)", "nothing defines output 't'"},
           {"y = Loop<body = b (i, go) => (go, t) { t = Neg(u) }>(n)", "(Neg) reads 'u'"},
           {"z = Loop<body = b (i, go) => (go, t) { t = Neg(x) }>(n) y = Neg(t)", "reads 't'"},
           {"y = Loop<body = b (i, go) => (go, t) { t = Neg(y) }>(n)", "cycle"},
           {"y = Loop<body = b (i, go) => (go, t) { t = Add(x) }>(n)",
            "node 'y' (Loop): node 't' (Add): the number of inputs"},
       }) {
    const auto graph = absl::StrCat("g (double x, bool c, int64 n) => (double[] y) {", nodes, "}");
    ExpectError(ImportGraph(graph).status(), kInvalid, message);
  }
}

TEST(ControlRefusalsTest, NestingPastTheLimit) {
  const auto nested = [](int depth) {
    return ImportGraph(absl::StrCat(
        "g (double x, bool c) => (double y) {",
        Repeated("y = If<else_branch = b () => (x) {}, then_branch = a () => (y) {", depth),
        "y = Mul(x, x)", Repeated("}>(c)", depth), "}"));
  };
  EXPECT_THAT(Probe(nested(24), {{"x", Number(3)}, {"c", Flag(true)}}).Derive({"x"}),
              ElementsAre(6));
  ExpectError(nested(25).status(), absl::StatusCode::kResourceExhausted, "more than 24 deep");
}

}  // namespace
}  // namespace gradwire
