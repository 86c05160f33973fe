// Values too large, too exact or too infinite for the operator table.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "tests/engine/onnx/harness.h"

namespace gradwire {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::IsNan;
using testing::SizeIs;

NamedTensor Filled(DType dtype, int64_t size, double value) {
  return {"x", MakeTensor(dtype, {size}, std::vector<double>(size, value))};
}

TEST(OperatorEdgesTest, LayerNormalizationOfEqualValuesIsTheBias) {
  const auto y = EvaluateGraph(R"(g (float[N] x) => (float[N] y) <float s = {2}, float b = {0.5}> {
                                    y = LayerNormalization(x, s, b) })",
                               {Filled(DType::kFloat32, 256, 1234)});
  EXPECT_THAT(Elements(y), AllOf(SizeIs(256), Each(0.5)));
}

TEST(OperatorEdgesTest, LayerNormalizationKeepsAnEpsilonTooSmallForFloat16) {
  const auto y = EvaluateGraph(R"(g (float16[N] x) => (float16[N] y) {
                                    y = LayerNormalization<epsilon = 1e-12>(x, x) })",
                               {Filled(DType::kFloat16, 2, 3)});
  EXPECT_THAT(Elements(y), ElementsAre(0, 0));
}

TEST(OperatorEdgesTest, MeanOfManyFloat16OnesIsOne) {
  const auto y = EvaluateGraph("g (float16[N] x) => (float16[1] y) { y = ReduceMean(x) }",
                               {Filled(DType::kFloat16, 100'000, 1)});
  EXPECT_THAT(Elements(y), ElementsAre(1));
}

TEST(OperatorEdgesTest, ReducingNothingGivesTheIdentity) {
  const auto reduce = [](absl::string_view op) {
    return Elements(
        EvaluateGraph(absl::StrCat("g (float[N] x) => (float[1] y) { y = ", op, "(x) }"),
                      {Filled(DType::kFloat32, 0, 0)}));
  };
  EXPECT_THAT(reduce("ReduceMax"), ElementsAre(-kInfinity));
  EXPECT_THAT(reduce("ReduceMin"), ElementsAre(kInfinity));
  EXPECT_THAT(reduce("ReduceMean"), ElementsAre(IsNan()));
  EXPECT_THAT(reduce("ReduceL2"), ElementsAre(0));
  EXPECT_THAT(reduce("ReduceLogSumExp"), ElementsAre(-kInfinity));
}

TEST(OperatorEdgesTest, LogSumExpOfInfinitiesIsInfinite) {
  for (const double infinity : {kInfinity, -kInfinity}) {
    const auto y = EvaluateGraph("g (float[N] x) => (float[1] y) { y = ReduceLogSumExp(x) }",
                                 {Filled(DType::kFloat32, 2, infinity)});
    EXPECT_THAT(Elements(y), ElementsAre(infinity));
  }
}

TEST(OperatorEdgesTest, PiecewiseFunctionsKeepNan) {
  for (const char* node : {"Clip(x, one, one)", "HardSigmoid(x)", "Elu(x)", "PRelu(x, one)"}) {
    const auto y = EvaluateGraph(
        absl::StrCat("g (float[N] x) => (float[N] y) <float one = {1}> { y = ", node, " }"),
        {Filled(DType::kFloat32, 1, std::numeric_limits<double>::quiet_NaN())});
    EXPECT_THAT(Elements(y), ElementsAre(IsNan())) << node;
  }
}

// Each with its derivatives, from the smallest numbers to the largest whose result is finite.
TEST(OperatorEdgesTest, TanSinhAndCoshAreAccurateRelativeToTheirValues) {
  using Function = double (*)(double);
  const Function sinh = std::sinh;
  const Function cosh = std::cosh;
  const std::map<std::string, std::vector<Function>> derivatives = {
      {"Sinh", {sinh, cosh, sinh}},
      {"Cosh", {cosh, sinh, cosh}},
      {"Tan", {std::tan, [](double x) { return 1 / (std::cos(x) * std::cos(x)); }}}};
  constexpr double kUlps = 8;
  for (const auto& [op, expected] : derivatives) {
    const Model model = ImportGraph("g (float x) => (float y) { y = " + op + "(x) }").value();
    for (const float x : {1e-30F, -1e-6F, 1e-3F, 0.3F, -0.999F, 1.0F, 1.5707964F,
                          std::numbers::pi_v<float>, -20.0F, 88.5F}) {
      const std::vector<NamedTensor> inputs = {{"x", Tensor::Of<float>({}, {x})}};
      for (size_t order = 0; order < expected.size(); ++order) {
        const std::vector<absl::string_view> wrt(std::max<size_t>(order, 1), "x");
        const GradientResult result =
            SharedEngine()
                .Gradient(model, {.inputs = inputs, .wrt = wrt, .kind = GradientCall::Kind::kMixed})
                .value();
        const double actual = (order == 0 ? result.value : result.gradients[0]).tensor.DoubleAt(0);
        EXPECT_NEAR(actual / expected[order](x), 1, kUlps * std::numeric_limits<float>::epsilon())
            << op << " at " << x << ", order " << order;
      }
    }
  }
}

TEST(OperatorEdgesTest, SinhAndCoshOverflowOnlyWhenTheirValuesDo) {
  for (const std::string op : {"Sinh", "Cosh"}) {
    const auto y = EvaluateGraph("g (float[N] x) => (float[N] y) { y = " + op + "(x) }",
                                 {{"x", MakeTensor(DType::kFloat32, {3}, {89.25, 90, kInfinity})}});
    EXPECT_THAT(Elements(y),
                ElementsAre(testing::DoubleNear(std::cosh(89.25), 1e33), kInfinity, kInfinity));
  }
}

TEST(OperatorEdgesTest, BadOperandsSayWhatWasExpected) {
  const std::map<std::string, std::string> messages = {
      {"Tile(x, list)", "repeats must be 1 counts of 0 or more, not [2, -1]"},
      {"Range(one, one, zero)", "delta must not be 0"},
      {"Range(zero, huge, one)", "a range cannot have 9e+18 elements"},
      {"Range(zero, list, one)", "must be single numbers of one dtype"},
      {"Trilu(x)", "the rank must be 2 or more, not 1"},
      {"EyeLike(x)", "the rank must be 2, not 1"},
      {"GatherElements(x, one)", "indices must be integers of rank 1, not int64 of rank 0"},
      {"GatherElements(x, list)", "node 'y' (GatherElements)"},
      {"ai.gradwire.SumToShape(x, list)", "shape [2, -1] does not broadcast"},
  };
  for (const auto& [node, message] : messages) {
    const auto y = EvaluateGraph(R"(g (float[N] x) => (float[M] y)
        <int64 zero = {0}, int64 one = {1}, int64 huge = {9000000000000000000}, int64[2] list = {2, -1}>
        { y = )" + node + "}",
                                 {Filled(DType::kFloat32, 2, 1)});
    ExpectError(y.status(), absl::StatusCode::kInvalidArgument, message);
  }
}

TEST(OperatorEdgesTest, AnInt64PowerIsExactPastFloat64) {
  const auto y = EvaluateGraph("g (int64[N] x) => (int64[N] y) <int64 n = {39}> { y = Pow(x, n) }",
                               {Filled(DType::kInt64, 1, -3)});
  ASSERT_TRUE(y.ok()) << y.status();
  EXPECT_THAT(y->values<int64_t>(), ElementsAre(-4052555153018976267));
}

TEST(OperatorEdgesTest, ALabelOutOfRangeNamesTheNode) {
  for (const char* op : {"SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"}) {
    for (const double label : {-1, 2}) {
      const auto y =
          EvaluateGraph(absl::StrCat("g (int64[2] x) => (float y) ",
                                     "<float[2, 2] s = {1, 2, 3, 4}> { y = ", op, "(s, x) }"),
                        {Filled(DType::kInt64, 2, label)});
      ExpectError(y.status(), absl::StatusCode::kInvalidArgument,
                  absl::StrCat("node 'y' (", op, ")"));
    }
  }
}

TEST(OperatorEdgesTest, ShapesComputedFromShapesFollowTheBatch) {
  const auto model = ImportGraph(R"(
      g (float[N, 2, 3] x) => (float[N, 6] y) <int64 zero = {0}, int64[1] axes = {0}, int64[1] rest = {-1}> {
        shape = Shape(x)
        batch = Gather(shape, zero)
        rows = Unsqueeze(batch, axes)
        flat = Concat<axis = 0>(rows, rest)
        y = Reshape(x, flat)
      })");
  ASSERT_TRUE(model.ok()) << model.status();
  for (const int64_t batch : {10, 2, 10}) {
    const Tensor x = Tensor::Zeros({DType::kFloat32, {batch, 2, 3}}).value();
    const auto y = SharedEngine().Evaluate(*model, {.inputs = {{"x", x}}});
    ASSERT_TRUE(y.ok()) << y.status();
    EXPECT_THAT(y->front().tensor.shape(), ElementsAre(batch, 6));
  }
}

}  // namespace
}  // namespace gradwire
