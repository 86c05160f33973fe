// Attention as exporters write it, fused and one instruction at a time.

#include <cmath>

#include "engine/autodiff/linearize.h"
#include "engine/compile/prepare.h"
#include "tests/engine/simd_targets.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

// [batch, length, heads * depth] -> [batch, heads, length, depth]
Value Heads(Value x, int64_t heads) {
  const Dims& shape = x.shape();
  return Transpose(Reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

Value Guarded(Value weights) { return Select(IsNaN(weights), ScalarLike(weights, 0), weights); }

// (q, k, v, mask), in the words of PyTorch's exporter.
Formula Exported(int64_t heads) {
  return [=](const Values& in) {
    const Value k = Heads(in[1], heads);
    const Dims& shape = k.shape();
    const Value flat = Transpose(Reshape(k, {shape[0] * heads, shape[2], shape[3]}), {0, 2, 1});
    const Value scores = MatMul(Heads(in[0], heads) * 0.5,
                                Reshape(flat, {shape[0], heads, shape[3], shape[2]}) * 1.5);
    return Values{
        Transpose(MatMul(Guarded(Softmax(scores + in[3], -1)), Heads(in[2], heads)), {0, 2, 1, 3})};
  };
}

class AttentionTest : public SimdTargetTest {
 protected:
  Tensor Random(DType dtype, Dims shape) {
    return RandomTensor(random_, {dtype, std::move(shape)});
  }

  // The first row hides every key, the second all but the last, and the others some at random.
  Tensor Mask(DType dtype, int64_t batch, int64_t queries, int64_t keys) {
    Numbers mask = ToNumbers(Random(dtype, {batch, 1, queries, keys}));
    for (int64_t i = 0; i < std::ssize(mask); ++i) {
      if (i < 2 * keys - 1 || (i >= 2 * keys && mask[i] < -0.5)) mask[i] = -HUGE_VAL;
    }
    return MakeTensor(dtype, {batch, 1, queries, keys}, mask);
  }

  // Returns the program as the compiler leaves it.
  static ProgramPtr CheckFused(const Formula& formula, const Tensors& inputs) {
    const ProgramPtr program = Trace(formula, inputs);
    ProgramPtr prepared = Must(PrepareForFusion(program));
    EXPECT_EQ(CountOf(Op::kAttention, *prepared), 1) << ToString(*prepared);
    const Tensor result = RunProgram(program, inputs)[0];
    const double tolerance = result.dtype() == DType::kFloat32 ? 2e-6 : 1e-14;
    EXPECT_TRUE(Close(result, RunUnfused(*program, inputs)[0], tolerance)) << ToString(*program);
    EXPECT_EQ(RunProgram(program, inputs, TestDevice(false))[0].bytes(), result.bytes());
    return prepared;
  }

 private:
  std::mt19937 random_{17};
};

TEST_P(AttentionTest, FusesWithoutCopyingHeads) {
  struct Sizes {
    int64_t batch, heads, queries, keys, depth, value_depth;
  };
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const Sizes s : {Sizes{2, 3, 5, 7, 4, 3},
                          {1, 2, 13, 33, 17, 70},
                          {3, 2, 1, 19, 8, 16},
                          {1, 1, 30, 530, 5, 9},
                          {1, 2, 261, 48, 3, 2},
                          {2, 2, 3, 1, 1, 1}}) {
      const ProgramPtr prepared =
          CheckFused(Exported(s.heads), {Random(dtype, {s.batch, s.queries, s.heads * s.depth}),
                                         Random(dtype, {s.batch, s.keys, s.heads * s.depth}),
                                         Random(dtype, {s.batch, s.keys, s.heads * s.value_depth}),
                                         Mask(dtype, s.batch, s.queries, s.keys)});
      EXPECT_EQ(CountOf(Op::kTranspose, *prepared), 0);
    }
  }
}

TEST_P(AttentionTest, ReadsSlicesOfOneProjection) {
  const auto formula = [](const Values& in) {
    const auto part = [&](int64_t i) { return Heads(Slice(in[0], 2, 12 * i, 12), 3); };
    return Values{MatMul(Softmax(MatMul(part(0), part(1), false, true) / 2, -1), part(2))};
  };
  EXPECT_EQ(CountOf(Op::kSlice, *CheckFused(formula, {Random(DType::kFloat32, {2, 9, 36})})), 0);
}

TEST_P(AttentionTest, SharesKeysAmongHeadsAndKeepsNanWithoutAGuard) {
  const auto formula = [](const Values& in) {
    return Values{
        MatMul(Softmax(in[2] + MatMul(in[0], in[1], true, true), -1), Slice(in[1], -1, 4, 3, -2))};
  };
  constexpr DType kType = DType::kFloat64;
  const Tensors inputs = {Random(kType, {2, 3, 5, 4}), Random(kType, {2, 1, 6, 5}),
                          Mask(kType, 2, 4, 6)};
  EXPECT_EQ(CountOf(Op::kBroadcast, *CheckFused(formula, inputs)), 1);  // Of the strided values.
  EXPECT_TRUE(std::isnan(Compute(formula, inputs).DoubleAt(0)));
}

TEST_P(AttentionTest, FullyMaskedRowHasFiniteGradients) {
  constexpr DType kType = DType::kFloat32;
  const Tensors inputs = {Random(kType, {1, 3, 4}), Random(kType, {1, 5, 4}),
                          Random(kType, {1, 5, 4}), Mask(kType, 1, 3, 5)};
  const ProgramPtr forward = Trace(Exported(2), inputs);
  const auto backward = [&](const Values& in) {
    return Vjp(in[0].builder(), *forward, in, {0, 1, 2}, {Reshape(in[0], {1, 3, 2, 2})});
  };
  for (const Tensor& gradient : RunProgram(Trace(backward, inputs), inputs)) {
    EXPECT_THAT(ToNumbers(gradient), testing::Each(testing::DoubleNear(0, 10)));
    EXPECT_THAT(ToNumbers(gradient), testing::Contains(testing::Ne(0)));
  }
}

GW_ON_EVERY_SIMD_TARGET(AttentionTest);

TEST(EmbeddingTest, GradientGoesThroughItsChainUnstored) {
  std::mt19937 random(23);
  const Tensors inputs = {RandomTensor(random, {DType::kFloat32, {2, 3, 37}}),
                          I64({2, 3}, {499, 0, 7, -1, 7, 250}),
                          RandomTensor(random, {DType::kFloat32, {500, 37}})};
  const ProgramPtr program =
      Trace([](const Values& in) { return Values{in[2] - 0.5 * ScatterAdd(in[0], in[1], 0, 500)}; },
            inputs);
  EXPECT_EQ(RunProgram(program, inputs)[0].bytes(), RunUnfused(*program, inputs)[0].bytes());
  EXPECT_EQ(Must(TestDevice().Compile(program, {}))->cost().run_bytes, inputs[2].type().bytes());
  EXPECT_THAT(TryRun(program, {inputs[0], I64({2, 3}, {0, 0, 0, 0, 0, 500}), inputs[2]}),
              FailsWith(absl::StatusCode::kInvalidArgument, "index 500"));
}

}  // namespace
}  // namespace gradwire
