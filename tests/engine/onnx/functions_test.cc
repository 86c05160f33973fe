// A model's own functions, and their custom rules.
#include <array>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "tests/engine/onnx/probe.h"

namespace gradwire {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;
using Kind = GradientCall::Kind;

constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;

// A graph from x to y, where "def" begins a function of the domain "my".
Probe At(const Numbers& x, absl::string_view nodes, absl::string_view functions) {
  return {ImportGraph(absl::StrCat("g (double[] x) => (double[] y) {", nodes, "}",
                                   absl::StrReplaceAll(functions, {{"def", R"(<domain: "my">)"}}))),
          {{"x", List(x)}}};
}

TEST(FunctionTest, CallsNestAndKeepTheirNamesApart) {
  const Probe probe = At({3}, "t = my.Fourth(x) same, y = my.Pair(t, x)", R"(
      def Square (x) => (y) { y = Mul(x, x) }
      def Fourth (x) => (y) { t = my.Square(x) y = my.Square(t) }
      def Pair (x, t) => (x, y) { y = Sub(x, t) })");
  EXPECT_THAT(probe.Value(), ElementsAre(78));
  EXPECT_THAT(probe.Value("same"), ElementsAre(81));
  EXPECT_THAT(probe.Value("t/t"), ElementsAre(9));
  EXPECT_THAT(probe.Derive({"x", "t/t"}), ElementsAre(107, 18));
}

TEST(FunctionTest, AttributesReachIntoSubgraphsAndOtherCalls) {
  const char* functions = R"(
      def Outer <slope> (x) => (y) { y = my.Inner<a = @slope>(x) }
      def Inner <a> (x) => (y) {
        two = Constant<value_int = 2>()
        y = Loop<body = b (i, go, v) => (go, next) {
        next = LeakyRelu<alpha = @a>(v) }>(two, , x) })";
  EXPECT_THAT(At({-8}, "y = my.Outer<slope = 0.5>(x)", functions).Value(), ElementsAre(-2));
  // Left out, it is LeakyRelu's own default.
  EXPECT_THAT(At({-1}, "y = my.Outer(x)", functions).Value(),
              ElementsAre(testing::DoubleNear(-1e-4, 1e-10)));
}

TEST(FunctionTest, AGraphAttributeKeepsTheScopeOfItsCaller) {
  const Probe probe = At({3}, R"(
      k = Identity(x)
      y = my.Twice<step = b (i, go, v) => (go, next) { next = Mul(v, k) }>(x))",
                         "def Twice <step> (v) => (y) { k = Constant<value_int = 2>() y = "
                         "Loop<body = @step>(k, , v) }");
  EXPECT_THAT(probe.Value(), ElementsAre(27));
}

TEST(FunctionTest, FollowsItsOwnOpset) {
  EXPECT_THAT(At({1, 2}, "y = my.Total(x)", R"(
      <domain: "my", opset_import: ["" : 11]> Total (x) => (y) { y = ReduceSum<axes = [0]>(x) })")
                  .Value(),
              ElementsAre(3));
}

TEST(FunctionTest, InputsAndOutputsMayBeLeftOut) {
  const char* function = "def Bound (x, low, high) => (y, z) { y = Clip(x, low, high) z = Neg(x) }";
  const std::string two = "two = Constant<value = double {2}>()";
  EXPECT_THAT(At({1, 3}, two + "y = my.Bound(x, two)", function).Value(), ElementsAre(2, 3));
  EXPECT_THAT(At({1, 3}, two + "y = my.Bound(x, , two)", function).Value(), ElementsAre(1, 2));
}

TEST(FunctionTest, AnInitializerInsideIsOneWeightForAllCalls) {
  const Probe probe = At({1}, "t = my.Scale(x) y = my.Scale(t)", R"(def Scale (x) => (y) {
      one = Constant<value_int = 1>()
      y = Loop<body = b (i, go, v) => (go, next) <double w = {3}> {
        next = Mul(v, w) }>(one, , x) })");
  EXPECT_THAT(probe.Weights(), ElementsAre("w*"));
  EXPECT_THAT(probe.Derive({"w"}), ElementsAre(6));
}

TEST(FunctionTest, AnOperatorOfTheEngineHidesOneAndUnusedOnesAreNotRead) {
  EXPECT_THAT(At({-1}, "y = ai.gradwire.GeneralRelu(x)", R"(
      <domain: "ai.gradwire"> GeneralRelu (x) => (y) { y = Neg(x) }
      def Unused (x) => (y) { y = Unheard(x) })")
                  .Value(),
              ElementsAre(0));
}

TEST(FunctionTest, ErrorsNameTheNodeAndItsCalls) {
  ExpectError(At({1}, "y = my.Outer(x)", R"(
      def Outer (x) => (z) { z = my.Inner(x) }
      def Inner (x) => (e) { five = Constant<value_int = 5>() e = Gather(x, five) })")
                  .Evaluate()
                  .status(),
              kInvalid, "node 'e' (Gather) in node 'z' (my.Inner) in node 'y' (my.Outer): ");
}

TEST(FunctionTest, RefusesWhatDoesNotFit) {
  const std::string good = "def F (a) => (b) { b = Neg(a) }";
  for (const auto& [nodes, functions, message] : std::vector<std::array<std::string, 3>>{
           {"y = my.F(x, x)", good, "it has 2 inputs and 1 outputs, but the function has 1 and 1"},
           {"y, z = my.F(x)", good, "1 inputs and 2 outputs"},
           {"y = my.F<k = 1>(x)", good, "the function has no attribute 'k'"},
           {"y = my.F()", good, "node 'b' (Neg) in node 'y' (my.F): input 0 is missing"},
           {"y = my.F(x)", good + good, "function my.F is defined twice"},
           {"y = my.F(x)", "def F (a) => (b) { b = Neg(x) }", "reads 'x', which nothing defines"},
           {"y = my.F(x)", "def F (a) => (b) {}", "nothing defines output 'b' in node 'y' (my.F)"},
           {"y = my.F(x)", "def F (a) => (b) { b = my.G(a) } def G (a) => (b) { b = my.F(a) }",
            "function my.F is recursive"},
           {"y = my.F(x)", good + "def F_backward (a) => (a) {}",
            "must have 2 inputs and 1 outputs"},
           {"y = my.F(x)", good + "def F_backward (a, g) => (d) { d = Concat<axis = 0>(g, g) }",
            "the backward function: its result 0 must be float64[1], not float64[2]"},
       }) {
    ExpectError(At({1}, nodes, functions).Evaluate().status(), kInvalid, message);
  }
}

TEST(FunctionTest, RefusesAnExpansionPastTheLimits) {
  const auto tower = [](int height, absl::string_view body) {
    std::string functions = "def F0 (a) => (a) {}";
    for (int i = 1; i <= height; ++i) {
      absl::StrAppend(&functions, "def F", i, " (a) => (b) {",
                      absl::StrReplaceAll(body, {{"$", absl::StrCat("my.F", i - 1)}}), "}");
    }
    return At({1}, absl::StrCat("y = my.F", height, "(x)"), functions).Evaluate().status();
  };
  EXPECT_EQ(tower(63, "b = $(a)"), absl::OkStatus());
  ExpectError(tower(64, "b = $(a)"), kExhausted, "calls are nested more than 64 deep");
  ExpectError(tower(50, "t = $(a) b = $(t)"), kExhausted, "expand to more than 128 MiB");
  ExpectError(tower(25, "b = Loop<body = g (i, go) => (go, t) { t = $(a) }>()"), kExhausted,
              "nested more than 24 deep");
}

TEST(CustomRuleTest, ReplacesTheDerivativeInBothModes) {
  const Probe probe = At({-2, 3}, "s = my.Step(x) y = Mul(s, x)", R"(
      def Step (x) => (y) { y = Sign(x) }
      def Step_backward (x, dy) => (dy) {})");
  EXPECT_THAT(probe.Value(), ElementsAre(2, 3));
  for (const JacobianMode mode : {JacobianMode::kForward, JacobianMode::kReverse}) {
    EXPECT_THAT(probe.Derive({"x"}, Kind::kJacobian, mode), ElementsAre(-3, 0, 0, 4));
  }
}

TEST(CustomRuleTest, TakesTheCallsAttributesAndACotangentForEachOutput) {
  const Probe probe = At({2}, "p, q = my.Two<k = 10.0>(x) y = Mul(p, q)", R"(
      def Two <k> (x, unused) => (p, q) { p = Identity(x) q = Add(x, x) }
      def Two_backward <k> (x, unused, dp, dq) => (dx, dp) {
        k = Constant<value_float = @k>()
        wide = CastLike(k, dq)
        scaled = Mul(wide, dq)
        dx = Add(dp, scaled) })");
  EXPECT_THAT(probe.Derive({"x"}), ElementsAre(4 + 10 * 2));
}

TEST(CustomRuleTest, MayCallItsOwnFunction) {
  const Probe probe = At({1}, "y = my.Grow(x)", R"(
      def Grow (x) => (y) { y = Exp(x) }
      def Grow_backward (x, dy) => (dx) {
        y = my.Grow(x) half = Mul(y, dy) dx = Add(half, half) })");
  EXPECT_THAT(probe.Derive({"x"}), ElementsAre(DoubleEq(2 * std::exp(1))));
  EXPECT_THAT(probe.Derive({"x", "x"}, Kind::kMixed), ElementsAre(DoubleEq(2 * std::exp(1))));
}

TEST(CustomRuleTest, WorksInsideAndAroundALoop) {
  const Probe probe = At({2}, R"(
      two = Constant<value_int = 2>()
      y = Loop<body = b (i, go, v) => (go, next) { next = my.Fourth(v) }>(two, , x))",
                         R"(
      def Fourth (x) => (y) {
        two = Constant<value_int = 2>()
        y = Loop<body = b (i, go, v) => (go, next) { next = Mul(v, v) }>(two, , x) }
      def Fourth_backward (x, dy) => (dx) { dx = Mul(x, dy) })");
  EXPECT_THAT(probe.Value(), ElementsAre(65536));
  EXPECT_THAT(probe.Derive({"x"}), ElementsAre(2 * 16));
}

TEST(CustomRuleTest, MayNotHaveControlFlowItself) {
  ExpectError(At({1}, "y = my.F(x)", R"(
      def F (x) => (x) {}
      def F_backward (x, dy) => (dx) { dx = Loop<body = b (i, go) => (go, dy) {}>() })")
                  .Evaluate()
                  .status(),
              absl::StatusCode::kUnimplemented, "a backward function with control flow");
}

}  // namespace
}  // namespace gradwire
