// Values too large, too exact or too infinite for the operator table.
#include <gmock/gmock.h>

#include <limits>

#include "tests/engine/onnx/harness.h"

namespace gradwire {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::IsNan;
using testing::SizeIs;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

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
