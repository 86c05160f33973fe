// The fused normalisation against plain loops, and against the graphs that spell it out.

#include <cmath>
#include <numeric>

#include "engine/autodiff/jvp.h"
#include "engine/autodiff/linearize.h"
#include "engine/program/layer.h"
#include "tests/engine/simd_targets.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

Numbers NormalizeByLoops(const Tensor& x, Normalization normalization) {
  Numbers result = ToNumbers(x);
  const int64_t length = x.shape().back();
  const auto count = static_cast<double>(length);
  for (auto row = result.begin(); row != result.end(); row += length) {
    const double mean = normalization.centred ? std::accumulate(row, row + length, 0.0) / count : 0;
    std::for_each(row, row + length, [&](double& each) { each -= mean; });
    const double variance = std::inner_product(row, row + length, row, 0.0) / count;
    std::for_each(row, row + length,
                  [&](double& each) { each /= std::sqrt(variance + normalization.epsilon); });
  }
  return result;
}

class NormalizationTest : public SimdTargetTest {
 protected:
  std::mt19937 random_{11};
};

TEST_P(NormalizationTest, MatchesLoopsAndItsDecomposition) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const double tolerance = dtype == DType::kFloat32 ? 2e-6 : 1e-13;
    for (const int64_t length : {1, 2, 3, 7, 8, 15, 16, 17, 33, 67, 384, 1031, 2500, 17'001}) {
      const TensorType type{dtype, {length > 500 ? 2 : 37, length}};
      const Tensors inputs = {RandomTensor(random_, type, 2, 4), RandomTensor(random_, type)};
      const Normalization normalization{length % 3 != 0, 0.25};
      const auto formula = [&](const Values& in) {
        const Value t =
            in[0].builder().Emit(Op::kNormalizeTangent, type, in, normalization.ToAttributes());
        return Values{Normalize(in[0], -1, normalization), t + in[1],
                      DecomposeLayer(t.instruction(), in) + in[1]};
      };
      const Tensors results = RunProgram(Trace(formula, inputs), inputs);
      SCOPED_TRACE(ToString(type));
      ASSERT_TRUE(Close(results[0], NormalizeByLoops(inputs[0], normalization), tolerance));
      ASSERT_TRUE(Close(results[1], results[2], tolerance));
    }
  }
}

TEST_P(NormalizationTest, EqualValuesGiveZeros) {
  const auto formula = [](const Values& in) {
    return Values{Normalize(in[0], -1, {.epsilon = 1e-12})};
  };
  for (const int64_t length : {256, 383}) {
    for (const double value : {1234.0, 0.1, -98765.43}) {
      EXPECT_TRUE(
          Close(Compute(formula, {F32({length}, Numbers(length, value))}), Numbers(length), 0));
    }
  }
}

GW_ON_EVERY_SIMD_TARGET(NormalizationTest);

Value SpelledOut(Value x, DimSpan axes) {
  const Value centred = x - Mean(x, axes);
  return centred / Sqrt(Mean(Pow(centred, 2), axes) + 0.125);
}

TEST(NormalizationPatternTest, FusesWhatExportersSpellOut) {
  const Tensors inputs = {F32({2, 2, 3}, {1, 2, 4, 8, 3, 5, 0, -1, 2, 7, 7, 1})};
  const auto fused = [&](const std::function<Value(Value)>& function) {
    return CountOf(Op::kNormalize,
                   *Trace([&](const Values& in) { return Values{function(in[0])}; }, inputs));
  };
  EXPECT_EQ(fused([](Value x) { return SpelledOut(x, {2}); }), 1);
  EXPECT_EQ(fused([](Value x) { return SpelledOut(x, {1, 2}); }), 1);
  EXPECT_EQ(fused([](Value x) { return x * (1 / Sqrt(Mean(x * x, {2}) + 1e-6)); }), 1);
  EXPECT_EQ(fused([](Value x) { return SpelledOut(x, {1}); }), 0);
  EXPECT_EQ(fused([](Value x) { return x / Sqrt(Sum(x * x, {2}) / 2 + 1e-6); }), 0);
}

TEST(NormalizationPatternTest, EqualsTheSpelledOutGraphThroughOrderThree) {
  std::mt19937 random(5);
  const TensorType type{DType::kFloat64, {3, 5}};
  const Tensors inputs = {RandomTensor(random, type), RandomTensor(random, type)};
  // Along the first axis, no pattern applies.
  ProgramPtr programs[] = {
      Trace([](const Values& in) { return Values{Normalize(in[0], -1, {.epsilon = 0.125})}; },
            inputs),
      Trace(
          [](const Values& in) {
            return Values{Transpose(SpelledOut(Transpose(in[0], {1, 0}), {0}), {1, 0})};
          },
          inputs)};
  for (int order = 1; order <= 3; ++order) {
    for (ProgramPtr& program : programs) {
      program = Trace(
          [&](const Values& in) {
            Builder& builder = in[0].builder();
            return order == 2 ? Jvp(builder, *program, {in, {in[1], Value()}}).tangents
                              : Vjp(builder, *program, in, {0}, {in[1]});
          },
          inputs);
    }
    EXPECT_TRUE(
        Close(RunProgram(programs[0], inputs)[0], RunProgram(programs[1], inputs)[0], 1e-13))
        << order;
  }
}

}  // namespace
}  // namespace gradwire
