#include <cmath>
#include <numbers>

#include "engine/program/decompose.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

using UnaryFormula = std::function<Value(Value)>;

ProgramPtr TraceUnary(const UnaryFormula& function, DType dtype = DType::kFloat32) {
  return Trace([&](const Values& in) { return Values{function(in[0])}; },
               {Must(Tensor::Zeros({dtype, {2, 3}}))});
}

TEST(BuilderTest, MergesEqualInstructionsAndDropsDeadOnes) {
  const ProgramPtr program = TraceUnary([](Value x) {
    Log(x);
    return (Exp(x) + 2) * (Exp(x) + 2);
  });
  EXPECT_EQ(ToString(*program),
            "%0 = Input [0] : float32[2, 3]\n"
            "%1 = Exp %0 : float32[2, 3]\n"
            "%2 = Constant 2 : float32[]\n"
            "%3 = Add %1 %2 : float32[2, 3]\n"
            "%4 = Mul %3 %3 : float32[2, 3]\n"
            "return %4\n");
}

TEST(BuilderTest, KeepsTheFirstError) {
  const std::vector<std::pair<UnaryFormula, const char*>> cases = {
      {[](Value x) { return x + Transpose(x, {1, 0}); }, "sizes 3 and 2 do not broadcast"},
      {[](Value x) { return x + Cast(x, DType::kInt32); }, "not float32 and int32"},
      {[](Value x) { return Exp(Cast(x, DType::kInt32)); }, "floating-point"},
      {[](Value x) { return MatMul(x, x); }, "3 columns by one of 2 rows"},
      {[](Value x) { return Reshape(x, {4}); }, "cannot reshape 6 elements"},
      {[](Value x) { return Softmax(x, 2); }, "axis 2 is out of range"},
      {[](Value x) { return Transpose(x, {0, 0}); }, "not an order"},
      {[](Value x) { return Slice(x, 1, 2, 2); }, "do not fit"},
      {[](Value x) { return Gather(x, x, 0); }, "must be integers"},
      {[](Value x) { return Concat({x, Transpose(x, {1, 0})}, 0); }, "sizes 3 and 2"},
  };
  for (const auto& [function, message] : cases) {
    Builder builder;
    const Value result = Softmax(
        MatMul(function(builder.Input({DType::kFloat32, {2, 3}})), builder.Scalar(DType::kBool, 1)),
        5);
    EXPECT_THAT(builder.Build({result}), FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
}

TEST(SimplifyTest, FusesSpelledOutActivations) {
  const auto erf_gate = [](Value x) { return Apply(Op::kErf, {x / std::numbers::sqrt2}) + 1; };
  const auto tanh_gate = [](Value x) {
    return 1 + Apply(Op::kTanh, {kGeluTanhScale * (x + kGeluTanhCubic * Pow(x, 3))});
  };
  const std::vector<std::pair<UnaryFormula, Op>> cases = {
      {[](Value x) { return x * Sigmoid(x); }, Op::kSwish},
      {[](Value x) { return Sigmoid(x * 1.702) * x; }, Op::kSwish},
      {[&](Value x) { return (x * erf_gate(x)) * 0.5; }, Op::kGelu},
      {[&](Value x) { return x * (0.5 * erf_gate(x)); }, Op::kGelu},
      {[&](Value x) { return (0.5 * x) * tanh_gate(x); }, Op::kGeluTanh},
  };
  for (const auto& [function, op] : cases) {
    const ProgramPtr program = TraceUnary(function);
    EXPECT_EQ((*program)[program->outputs[0]].op, op) << ToString(*program);
    EXPECT_EQ(CountOf(Op::kMul, *program), 0);
  }
}

TEST(SimplifyTest, LeavesLookalikesAlone) {
  const auto gelu_with = [](double root) {
    return [root](Value x) { return x * (Apply(Op::kErf, {x / root}) + 1) * 0.5; };
  };
  EXPECT_EQ(CountOf(Op::kGelu, *TraceUnary(gelu_with(1.414))), 0);
  EXPECT_EQ(CountOf(Op::kGelu, *TraceUnary(gelu_with(1.41421356F), DType::kFloat64)), 0);
  EXPECT_EQ(CountOf(Op::kSwish, *TraceUnary([](Value x) { return x * Sigmoid(x + 1); })), 0);
}

TEST(SimplifyTest, FoldsTransposesIntoProducts) {
  const ProgramPtr program = TraceUnary([](Value x) { return MatMul(x, Transpose(x, {1, 0})); });
  EXPECT_EQ(CountOf(Op::kTranspose, *program), 0);
}

TEST(SimplifyTest, EqualRowsAreComputedOnce) {
  const Tensors inputs = {F64({2}, {1, 2}), F64({2, 2}, {1, 2, 3, 4}), I64({2}, {2, 0})};
  const ProgramPtr program = Trace(
      [](const Values& in) {
        return Values{ScatterAdd(MatMul(BroadcastTo(in[0], {2, 2}), in[1]), in[2], 1, 3)};
      },
      inputs);
  EXPECT_EQ((*program)[program->outputs[0]].op, Op::kBroadcast);
  EXPECT_TRUE(Close(RunProgram(program, inputs)[0], {10, 0, 7, 10, 0, 7}, 0));
}

TEST(SimplifyTest, ReducingNothingGivesTheIdentity) {
  const auto reduce = [](DType dtype, const UnaryFormula& function) {
    return Compute([&](const Values& in) { return Values{function(in[0])}; },
                   {Must(Tensor::Zeros({dtype, {2, 0, 1}}))});
  };
  EXPECT_TRUE(Close(reduce(DType::kFloat32, [](Value x) { return Sum(x, {1}); }),
                    F32({2, 1, 1}, {0, 0}), 0));
  EXPECT_TRUE(Close(reduce(DType::kFloat32, [](Value x) { return Mean(x, {1}); }), {NAN, NAN}, 0));
  const auto largest = [](Value x) { return Reduce(Op::kReduceMax, x, {1}); };
  EXPECT_TRUE(Close(reduce(DType::kFloat16, largest), {-INFINITY, -INFINITY}, 0));
  EXPECT_TRUE(Close(reduce(DType::kInt8, largest), {-128, -128}, 0));
}

TEST(DecomposeTest, AgreesWithEachFusedKernel) {
  std::mt19937 random(1);
  int decomposed = 0;
  for (auto op = Op{}; IsElementwise(op); op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (SignatureOf(op).domain != Domain::kFloats) continue;
    Tensors inputs;
    for (int i = 0; i < SignatureOf(op).operands; ++i) {
      inputs.push_back(RandomTensor(random, {DType::kFloat64, {200}}, i == 0 ? -4 : 0.1, 4));
    }
    const ProgramPtr both = Trace(
        [&](const Values& in) {
          const Value parts = Decompose(op, in);
          return parts ? Values{Apply(op, in), parts} : Values{};
        },
        inputs);
    if (both->outputs.empty()) continue;
    ++decomposed;
    const Tensors results = RunProgram(both, inputs);
    EXPECT_NE(both->outputs[0], both->outputs[1]) << Name(op);
    EXPECT_TRUE(Close(results[0], results[1], 1e-14)) << Name(op);
  }
  EXPECT_GT(decomposed, 10);
}

}  // namespace
}  // namespace gradwire
