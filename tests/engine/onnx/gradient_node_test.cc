// ai.onnx.preview.training.Gradient
#include <cmath>

#include "absl/strings/str_replace.h"
#include "tests/engine/onnx/probe.h"

namespace gradwire {
namespace {

using testing::ElementsAre;

// At x = 2 and z = 5, with the weight w = 3.
Probe With(absl::string_view nodes, absl::string_view functions = "") {
  const std::string text =
      absl::StrCat("g (double x, double z) => (double[] y) <double w = {3}, int64 two = {2}> {",
                   nodes, "}", functions);
  return {
      ImportGraph(absl::StrReplaceAll(text, {{"Gradient", "ai.onnx.preview.training.Gradient"}})),
      {{"x", Number(2)}, {"z", Number(5)}}};
}

TEST(GradientNodeTest, GivesOneResultForEachOfXs) {
  const Probe probe = With(R"(
      s = Mul(x, x) t = Mul(s, z) f = Mul(t, w)
      y, dw = Gradient<xs = ["x", "w"], zs = ["z"], y = "f">(x, w, z))");
  EXPECT_THAT(probe.Value(), ElementsAre(60));
  EXPECT_THAT(probe.Value("dw"), ElementsAre(20));
  EXPECT_THAT(probe.Derive({"x", "z", "w"}), ElementsAre(30, 12, 20));
}

TEST(GradientNodeTest, ItsInputsTakeThePlacesOfXsAndZs) {
  const Probe probe = With(R"(
      s = Mul(x, x) f = Mul(s, z)
      y = Gradient<xs = ["x"], zs = ["z"], y = "f">(z, w))");
  EXPECT_THAT(probe.Value(), ElementsAre(2 * 5 * 3));
  EXPECT_THAT(probe.Derive({"x", "z", "w"}), ElementsAre(0, 6, 10));
}

TEST(GradientNodeTest, ReadsWhatIsNotListedFromTheGraph) {
  const Probe probe = With(R"(
      y = Gradient<xs = ["h"], y = "f">(h)
      h = Sin(x) k = Mul(w, x) a = Mul(h, k) f = Exp(a))");
  ExpectNear(probe.Value(), {6 * std::exp(6 * std::sin(2))}, 1e-14);
  ExpectNear(probe.Derive({"w"}), {(2 + 12 * std::sin(2)) * std::exp(6 * std::sin(2))}, 1e-14);
  probe.ExpectSmoothIn({"x"});
}

TEST(GradientNodeTest, GivesZerosWhereYDoesNotDepend) {
  EXPECT_THAT(With(R"(f = Neg(z) y = Gradient<xs = ["x"], y = "f">(x))").Value(), ElementsAre(0));
  EXPECT_THAT(With(R"(y = Gradient<xs = ["x"], y = "x">(x))").Value(), ElementsAre(1));
}

TEST(GradientNodeTest, AVariableMayBeOneOutputOfANodeOnThePath) {
  const Probe probe = With(R"(
      p, q = Loop<body = b (i, go, u, v) => (go, u, v) {}>(two, , x, x)
      f = Mul(p, q)
      dp, y = Gradient<xs = ["p", "x"], y = "f">(z, w))");
  EXPECT_THAT(probe.Value("dp"), ElementsAre(3));
  EXPECT_THAT(probe.Value(), ElementsAre(5));
}

TEST(GradientNodeTest, AVariableMayBeAConstantThatALoopReads) {
  const Probe probe = With(R"(
      c = Constant<value = double {7}>()
      f = Loop<body = b (i, go, v) => (go, next) { next = Mul(v, c) }>(two, , x)
      y = Gradient<xs = ["c"], y = "f">(c))");
  EXPECT_THAT(probe.Value(), ElementsAre(2 * 7 * 2));
}

TEST(GradientNodeTest, ReachesIntoEnclosingScopes) {
  const Probe probe = With(R"(
      s = Mul(x, x)
      y = Loop<body = b (i, go, v) => (go, next) {
        f = Mul(s, x)
        next = Gradient<xs = ["x"], y = "f">(v) }>(two, , z))");
  EXPECT_THAT(probe.Value(), ElementsAre(3 * 75 * 75));
  EXPECT_THAT(probe.Derive({"x", "z"}), ElementsAre(0, 27 * 4 * 125));
}

TEST(GradientNodeTest, AFunctionsInputsAreIndependent) {
  const Probe probe = With("y = my.Partial(x, x)", R"(<domain: "my"> Partial (a, b) => (d) {
      f = Mul(a, b)
      d = Gradient<xs = ["a"], y = "f">(a) })");
  EXPECT_THAT(probe.Value(), ElementsAre(2));
  EXPECT_THAT(probe.Derive({"x"}), ElementsAre(1));
}

// Each level adds the derivative of the one before to it, so it contains all the earlier ones.
std::string Tower(int order) {
  std::string nodes = "f0 = Exp(x)";
  for (int i = 0; i < order; ++i) {
    absl::StrAppend(&nodes, " d", i, R"( = Gradient<xs = ["x"], y = "f)", i, R"(">(x) f)", i + 1,
                    " = Add(f", i, ", d", i, ")");
  }
  return absl::StrCat(nodes, " y = Identity(f", order, ")");
}

TEST(GradientNodeTest, Nests) {
  ExpectNear(With(Tower(5)).Value(), {32 * std::exp(2)}, 1e-14);
  ExpectNear(With(Tower(5)).Derive({"x"}), {32 * std::exp(2)}, 1e-14);
  // Without sharing, the import alone would make 2^24 subgraphs.
  ExpectNear(With(Tower(24)).Value("f2"), {4 * std::exp(2)}, 1e-14);
  ExpectError(With(Tower(25)).Evaluate().status(), absl::StatusCode::kResourceExhausted,
              "nested more than 24 deep");
}

TEST(GradientNodeTest, RefusesWhatDoesNotFit) {
  for (
      const auto& [nodes, message] : std::vector<std::pair<const char*, const char*>>{
          {R"(y = Gradient<y = "z">(x))", "attribute 'xs' is missing"},
          {R"(y = Gradient<xs = ["x"]>(x))", "attribute 'y' is missing"},
          {R"(y = Gradient<xs = ["x"], y = "">(x))", "must each name tensors"},
          {R"(y = Gradient<xs = ["q"], y = "z">(x))", "reads 'q', which nothing defines"},
          {R"(y = Gradient<xs = ["x"], zs = ["w"], y = "z">(x))", "inputs must be 2, not 1"},
          {R"(y, e = Gradient<xs = ["x"], y = "z">(x))", "outputs must be 0 to 1, not 2"},
          {R"(y = Gradient<xs = ["x", "x"], y = "z">(x, x))", "'x' is defined twice"},
          {R"(y = Gradient<xs = ["two"], y = "z">(two))", "have no gradient"},
          {R"(y = Gradient<xs = ["x"], y = "y">(x))", "cycle"},
          {R"(f = Mul(x, y) y = Gradient<xs = ["x"], y = "f">(x))", "cycle"},
          {R"(y = Loop<body = b (i, go) => (go, d) { d = Gradient<xs = ["x"], y = "y">(x) }>(two))",
           "cycle"},
      }) {
    ExpectError(With(nodes).Evaluate().status(), kInvalid, message);
  }
}

}  // namespace
}  // namespace gradwire
