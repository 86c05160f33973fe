// General operators at sizes, values and faults that the operator table cannot hold.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "tests/engine/onnx/harness.h"

namespace gradwire {
namespace {

using Numbers = std::vector<double>;
using testing::ElementsAre;
using testing::IsNan;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The float32 y that `nodes` make of the list x.
absl::StatusOr<Tensor> Result(absl::string_view nodes, const Numbers& x) {
  return EvaluateGraph(
      absl::StrCat(R"(g (float[N] x) => (float[] y) <int64 zero = {0}, int64[1] three = {3},
                        int64[2] pair = {1, 3}, int64[1, 2] tuple = {0, 0}, int64[2] low = {-4, 0}> {)",
                   nodes, "}"),
      {{"x", MakeTensor(DType::kFloat32, {std::ssize(x)}, x)}});
}

TEST(GeneralEdgesTest, FunctionsAreAccurateRelativeToTheirValues) {
  const Numbers small = {1e-30F, -1e-6F, 0.3F, -0.99999F, 0.99999F};
  const Numbers negative = {-1e-30F, -1e-6F, -0.3F, -200};
  const std::map<std::string, std::pair<double (*)(double), Numbers>> functions = {
      {"Asin", {std::asin, small}},
      {"Acos", {std::acos, small}},
      {"Atanh", {std::atanh, small}},
      {"Asinh", {std::asinh, {1e-30F, -1e-6F, 3, -1e8F, 3e38F}}},
      {"Acosh", {std::acosh, {1.0000001F, 3, 1e8F, 3e38F}}},
      {"Elu", {std::expm1, negative}},
      {"Celu", {std::expm1, negative}},
      {"Selu<alpha = 1.0, gamma = 1.0>", {std::expm1, negative}}};
  for (const auto& [op, reference] : functions) {
    const auto& [function, x] = reference;
    const Numbers y = Elements(Result("y = " + op + "(x)", x));
    for (size_t i = 0; i < y.size(); ++i) {
      EXPECT_NEAR(y[i] / function(x[i]), 1, 4 * std::numeric_limits<float>::epsilon())
          << op << " at " << x[i];
    }
  }
}

TEST(GeneralEdgesTest, InfinitiesAndNanComeOutAsTheyShould) {
  EXPECT_THAT(Elements(Result("r = Sqrt(x) y = Mul(r, r)", {-4, 4})), ElementsAre(IsNan(), 4));
  EXPECT_THAT(Elements(Result("y = Acos(x)", {1, -1, 2})),
              ElementsAre(0, static_cast<float>(M_PI), IsNan()));
  EXPECT_THAT(Elements(Result("y = LogCumSumExp(x)",
                              {-kInfinity, -kInfinity, 500, kInfinity, kInfinity, kNan})),
              ElementsAre(-kInfinity, -kInfinity, 500, kInfinity, kInfinity, IsNan()));
  EXPECT_THAT(Elements(Result("y = TopK(x, three)", {1, kNan, -kInfinity, kInfinity})),
              ElementsAre(IsNan(), kInfinity, 1));
  EXPECT_THAT(Elements(Result("y = Unique(x)", {kNan, 0, -0.0, kNan})), ElementsAre(0, IsNan()));
}

TEST(GeneralEdgesTest, RunningSumsAndSortsHoldAtEveryLength) {
  for (const int length : {3, 4, 5, 6, 7, 31, 100, 5001}) {
    Numbers x(length);
    std::ranges::generate(x, [i = 0]() mutable { return ++i * 37 % 101 - 50; });
    Numbers expected(length);
    std::partial_sum(x.begin(), x.end(), expected.begin());
    EXPECT_EQ(Elements(Result("y = CumSum(x, zero)", x)), expected);
    expected = x;
    std::erase(expected, 0);
    EXPECT_EQ(Elements(Result("c = Cast<to = 9>(x) y = Compress(x, c)", x)), expected);
    expected = x;
    std::ranges::sort(expected, std::greater());
    EXPECT_EQ(Elements(Result("n = Shape(x) y = TopK(x, n)", x)), expected);
    expected.resize(3);
    EXPECT_EQ(Elements(Result("y = TopK(x, three)", x)), expected);
  }
}

TEST(GeneralEdgesTest, AMeanOverFiftyMillionRowsKeepsItsDigits) {
  const auto y = Result(R"(rows = Constant<value_ints = [50000000, 1]>() all = Expand(x, rows)
                           first = Constant<value_ints = [0]>() y = ReduceMean(all, first))",
                        {0.1});
  EXPECT_THAT(Elements(y), ElementsAre(testing::DoubleNear(0.1, 1e-7)));
}

TEST(GeneralEdgesTest, BFloat16IsComputedInFloat32AndRoundedOnce) {
  const auto y = EvaluateGraph("g (bfloat16[N] x) => (bfloat16[1] y) { y = ReduceSum(x) }",
                               {{"x", MakeTensor(DType::kBFloat16, {1001}, Numbers(1001, 1))}});
  EXPECT_THAT(Elements(y), ElementsAre(1000));
}

TEST(GeneralEdgesTest, FaultsNameTheirCause) {
  const std::map<std::string, std::string> messages = {
      {"y = TopK(x, three)", "cannot take 3 elements of an axis of size 2"},
      {"y = CumSum(x, pair)", "input 1 must be one integer"},
      {"y = ScatterElements(x, pair, x)", "node 'y' (ScatterElements): index 3 is outside"},
      {"y = ScatterElements(x, three, x)", "must have one shape"},
      {"y = ScatterElements(x, pair, pair)", "updates must be float32"},
      {"y = GatherND(x, tuple)", "at most 1 integers"},
      {"y = GatherND(x, three)", "index 3 is outside"},
      {"y = Pad(x, three)", "there must be 2 pads, not 1"},
      {"y = Pad(x, low)", "cannot crop an axis of size 2"},
      {"y = Compress(x, x)", "a list of bools"},
      {"y = Det(x)", "square matrices"},
      {"y = DepthToSpace<blocksize = 0>(x)", "'blocksize' must be from 1"},
      {"y = BitwiseAnd(x, x)", "takes integers, not float32"},
      {"y = And(pair, pair)", "takes bools, not int64"},
      {"y = BitCast<to = 1>(pair)", "differ in size"},
      {"r = Mod(pair, zero) y = Cast<to = 1>(r)", "node 'r' (Mod): integer division by zero"},
      {R"(y = Einsum<equation = "i->j">(x))", "'i->j' is not an equation"},
      {R"(y = Einsum<equation = "ij">(x))", "does not fit input 0"},
      {R"(y = Einsum<equation = "i,i">(x))", "takes 2 inputs"},
      {"y = RandomNormal<shape = [-1]>()", "negative size"},
      {"y = RandomUniformLike(pair)", "must be floating-point, not int64"},
      {"y = Bernoulli(x, x)", "inputs must be 1, not 2"},
  };
  for (const auto& [nodes, message] : messages) {
    ExpectError(Result(nodes, {1, 2}).status(), absl::StatusCode::kInvalidArgument, message);
  }
}

}  // namespace
}  // namespace gradwire
