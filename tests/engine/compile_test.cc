#include "engine/compile/constants.h"
#include "engine/compile/fusion.h"
#include "engine/compile/memory_plan.h"
#include "engine/compile/schedule.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

Tensors RandomInputs(std::mt19937& random, const std::vector<Dims>& shapes) {
  Tensors tensors;
  for (const Dims& shape : shapes)
    tensors.push_back(RandomTensor(random, {DType::kFloat32, shape}));
  return tensors;
}

TEST(FusionTest, ALayerIsOneKernel) {
  std::mt19937 random(1);
  const ProgramPtr layer = Trace(
      [](const Values& in) { return Values{Apply(Op::kGelu, {MatMul(in[0], in[1]) + in[2]}) * 2}; },
      RandomInputs(random, {{5, 4, 3}, {3, 6}, {6}}));
  const std::vector<Group> groups = Fuse(*layer);
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0].chain.size(), 3);
  EXPECT_EQ(groups[0].results, layer->outputs);
}

TEST(FusionTest, GatesAreReadWhereTheyLie) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kWidth = 19;
  std::mt19937 random(1);
  const Tensors inputs = RandomInputs(random, {{kRows, 2 * kWidth}});
  const ProgramPtr gated = Trace(
      [&](const Values& in) {
        return Values{Slice(in[0], 1, 0, kWidth) * Slice(in[0], 1, kWidth, kWidth)};
      },
      inputs);
  const std::vector<Group> groups = Fuse(*gated);
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0].results, gated->outputs);
  Numbers expected;
  for (int64_t i = 0; i < kRows * kWidth; ++i) {
    const int64_t first = i + i / kWidth * kWidth;
    expected.push_back(inputs[0].DoubleAt(first) * inputs[0].DoubleAt(first + kWidth));
  }
  EXPECT_TRUE(Close(RunProgram(gated, inputs)[0], expected, 1e-7));
}

TEST(FusionTest, EveryOtherRowIsReadWhereItLies) {
  std::mt19937 random(1);
  for (const Dims& shape : {Dims{1, 9, 19}, Dims{3, 9, 19}}) {
    const Tensors inputs = RandomInputs(random, {shape});
    const ProgramPtr pairs = Trace(
        [](const Values& in) {
          return Values{Slice(in[0], 1, 0, 4, 2) - Slice(in[0], 1, 1, 4, 2)};
        },
        inputs);
    EXPECT_EQ(Fuse(*pairs).size(), 1);
    Numbers expected;
    for (int64_t i = 0; i < inputs[0].size(); ++i) {
      const int64_t row = i / 19 % 9;
      if (row % 2 == 1) expected.push_back(inputs[0].DoubleAt(i - 19) - inputs[0].DoubleAt(i));
    }
    EXPECT_TRUE(Close(RunProgram(pairs, inputs)[0], expected, 1e-7));
  }
}

TEST(FusionTest, SumsOverManyRowsJoinTheirChain) {
  std::mt19937 random(1);
  const auto moments = [](const Values& in) {
    const Value centred = in[0] - in[1];
    const Value total = Sum(centred, {0});
    return Values{total, Sum(centred * centred, {0}), total * in[1]};
  };
  for (const Dims& shape : {Dims{256, 2}, Dims{5003, 16}, Dims{4099, 37}, Dims{301, 512}}) {
    SCOPED_TRACE(ToString(shape));
    const Tensors inputs = {RandomTensor(random, {DType::kFloat64, shape}),
                            RandomTensor(random, {DType::kFloat64, {shape[1]}})};
    const ProgramPtr program = Trace(moments, inputs);
    EXPECT_EQ(Fuse(*program)[0].sums.size(), 2);
    const Tensors expected = RunUnfused(*program, inputs);
    const Tensors actual = RunProgram(program, inputs);
    const Tensors alone = RunProgram(program, inputs, TestDevice(false));
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(Close(actual[i], expected[i], 1e-12));
      EXPECT_TRUE(Close(actual[i], alone[i], 0));
    }
  }
}

TEST(MemoryPlanTest, ADeepStackNeedsTwoActivations) {
  std::mt19937 random(1);
  const ProgramPtr stack = Trace(
      [](const Values& in) {
        Value x = in[0];
        for (int layer = 0; layer < 50; ++layer) x = Sigmoid(MatMul(x, in[1]));
        return Values{x};
      },
      RandomInputs(random, {{16, 16}, {16, 16}}));
  EXPECT_EQ(PlanMemory(*stack, Fuse(*stack), {}).workspace_bytes, 2 * 16 * 16 * 4);
}

TEST(MemoryPlanTest, AnElementwiseResultReplacesAnOperandThatDies) {
  std::mt19937 random(1);
  const ProgramPtr centred = Trace(
      [](const Values& in) {
        const Value x = Softmax(in[0], 1);
        return Values{Softmax(x - Mean(x, {0}), 1)};
      },
      RandomInputs(random, {{64, 16}}));
  EXPECT_LT(PlanMemory(*centred, Fuse(*centred), {}).workspace_bytes, 2 * 64 * 16 * 4);
}

TEST(ScheduleTest, AnUpdateFollowsTheLastReaderOfItsWeight) {
  std::mt19937 random(1);
  const ProgramPtr step = Trace(
      [](const Values& in) {
        const Value gradient = Softmax(in[0], 1);
        const Value rest = Softmax(MatMul(LogSoftmax(in[0], 1), in[1]), 1);
        return Values{Sum(rest, {0}), in[1] - gradient};
      },
      RandomInputs(random, {{8, 8}, {8, 8}}));
  std::vector<Op> order;
  for (const Group& group : WriteOutputsEarly(*step, Fuse(*step))) {
    order.push_back((*step)[group.Members()[0]].op);
  }
  EXPECT_THAT(order, testing::ElementsAre(Op::kSoftmax, Op::kLogSoftmax, Op::kMatMul, Op::kSub,
                                          Op::kSoftmax, Op::kReduceSum));
}

TEST(ConstantsTest, WorkThatNeedsNoInputIsDoneAheadUnlessItFails) {
  const Tensors inputs = {I64({3}, {10, 20, 30})};
  const auto folded = [&](double offset) {
    const auto formula = [&](const Values& in) {
      return Values{in[0] + 12 / (Iota(in[0].builder(), 3) + offset)};
    };
    return Must(FoldConstants(Trace(formula, inputs), [](const ProgramPtr& ahead) {
      return Must(TestDevice().Compile(ahead, {}));
    }));
  };
  EXPECT_EQ(CountOf(Op::kDiv, *folded(1)), 0);
  EXPECT_TRUE(Close(RunProgram(folded(1), inputs)[0], {22, 26, 34}, 0));
  EXPECT_THAT(TryRun(folded(-1), inputs),
              FailsWith(absl::StatusCode::kInvalidArgument, "division by zero"));
}

TEST(ConstantsTest, ARootIsSquaredOnceItsExponentIsKnown) {
  const auto formula = [](const Values& in) {
    const Value root = Sqrt(in[0]);
    const Value held = StopGradient(root);
    return Values{Pow(root, Abs(ScalarLike(root, -2))) + held * held};
  };
  EXPECT_TRUE(Close(Compute(formula, {F32({9}, Numbers(9, 3))}), Numbers(9, 6), 1e-6));
}

// Values of shape [2, n, n] and of shapes that broadcast to it. The first two outputs can replace
// the first two inputs.
Values RandomFormula(std::mt19937& random, Values values) {
  const Dims full = values[0].shape();
  const auto any = [&] {
    const size_t reach = random() % 3 == 0 ? values.size() : 4;
    return values[values.size() - 1 - random() % reach];
  };
  const auto whole = [&] { return BroadcastTo(any(), full); };
  const std::vector<std::function<Value(Value, Value)>> steps = {
      [](Value a, Value b) { return a + b; },
      [](Value a, Value b) { return Apply(Op::kTanh, {a * b}); },
      [](Value a, Value b) { return Select(Less(a, b), a, -b); },
      [](Value a, Value b) { return Cast(Cast(a, DType::kFloat64) * 0.5, DType::kFloat32) - b; },
      [](Value a, Value b) { return Apply(Op::kSwish, {a, b}); },
      [&](Value a, Value b) {
        return Sigmoid(MatMul(BroadcastTo(a, full), BroadcastTo(b, full), true));
      },
      [&](Value a, Value b) {
        return MatMul(BroadcastTo(a, full), values[2], false, true) / 64 + b;
      },
      [&](Value a, Value) {
        return Mean(BroadcastTo(a, full), {static_cast<int64_t>(random() % 3)});
      },
      [&](Value a, Value) { return Transpose(BroadcastTo(a, full), {0, 2, 1}); },
      [&](Value a, Value) { return Reshape(Sigmoid(Reshape(a, {a.size()})), a.shape()); },
      [&](Value a, Value b) {
        const auto axis = static_cast<int64_t>(random() % 3);
        const Value both = Concat({BroadcastTo(a, full), BroadcastTo(b, full)}, axis);
        return Slice(both, axis, 1, full[axis]);
      },
  };
  for (size_t count = 1 + random() % 30; count > 0; --count) {
    const Value a = any();
    const Value b = any();
    values.push_back(steps[random() % steps.size()](a, b));
  }
  return {values[0] - whole(), Sigmoid(whole()), any(), any(), values[0], values.back()};
}

TEST(CompileTest, FusedAndInPlaceEqualUnfused) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const int64_t n = std::vector<int64_t>{1, 2, 3, 8, 21, 70}[seed % 6];
    const Tensors inputs =
        RandomInputs(random, {{2, n, n}, {2, n, n}, {n, n}, {n}, {n, 1}, {2, 1, 1}, {}});
    const ProgramPtr program =
        Trace([&](const Values& in) { return RandomFormula(random, in); }, inputs);
    const Tensors expected = RunUnfused(*program, inputs);

    Tensors outputs(expected.size());
    outputs[0] = inputs[0];
    outputs[1] = inputs[1];
    std::vector<const Tensor*> arguments;
    for (const Tensor& input : inputs) arguments.push_back(&input);
    Must(Must(TestDevice().Compile(program, {.donations = {{0, 0}, {1, 1}}}))
             ->Run(arguments, absl::MakeSpan(outputs), {}));
    for (size_t i = 0; i < outputs.size(); ++i) {
      ASSERT_TRUE(Close(outputs[i], expected[i], 0)) << "output " << i << " of\n"
                                                     << ToString(*program);
    }
  }
}

TEST(WidenTest, Float16IsComputedInFloat32) {
  const Tensor ones = MakeTensor(DType::kFloat16, {100'000}, Numbers(100'000, 1));
  const auto mean = [](const Values& in) { return Values{Mean(in[0], {0})}; };
  EXPECT_TRUE(Close(Compute(mean, {ones}), MakeTensor(DType::kFloat16, {1}, {1}), 0));
  const auto overflows_midway = [](const Values& in) { return Values{in[0] * in[0] / in[0]}; };
  EXPECT_TRUE(Close(Compute(overflows_midway, {MakeTensor(DType::kFloat16, {}, {1000})}),
                    Numbers{1000}, 0));
}

TEST(WidenTest, AnExplicitCastStillRounds) {
  const auto round_trip = [](const Values& in) {
    return Values{Cast(Cast(in[0], DType::kFloat16), DType::kFloat32)};
  };
  EXPECT_TRUE(Close(Compute(round_trip, {F32({}, {2049})}), Numbers{2048}, 0));
}

}  // namespace
}  // namespace gradwire
