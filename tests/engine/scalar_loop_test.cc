// Loops of scalar code, which run as machine code where they can, against one plan for each trip.

#include "engine/cpu/scalar_loop.h"

#include <cmath>

#include "engine/cpu/machine_loop.h"
#include "tests/engine/simd_targets.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

using Ends = LoopBody::Ends;

struct Outcome {
  absl::StatusOr<int64_t> trips;
  Tensors outputs;
};

Outcome RunLoop(const LoopPlan& plan, const LoopBody& body, const Tensors& arguments,
                int64_t trips) {
  std::vector<const Tensor*> inputs;
  for (const Tensor& argument : arguments) inputs.push_back(&argument);
  Tensors outputs(body.output_count());
  for (int32_t i = body.carried; i < body.output_count(); ++i) {
    TensorType type = body.output_type(i);
    type.shape.insert(type.shape.begin(), trips);
    outputs[i] = Must(Tensor::Zeros(type));
  }
  return {plan.Run(inputs, absl::MakeSpan(outputs), trips, {}), outputs};
}

Outcome RunScalar(const LoopBody& body, const Tensors& arguments, int64_t trips) {
  const auto plan = Must(cpu::CompileScalarLoop(body));
  if (plan == nullptr) throw std::runtime_error("the body is not scalar work");
  return RunLoop(*plan, body, arguments, trips);
}

// More values alive at once than there are registers, and outputs that may be any value at all.
Values RandomTrip(std::mt19937& random, Values values, int outputs, bool with_calls) {
  const auto any = [&] { return values[random() % values.size()]; };
  for (size_t count = random() % 120; count > 0; --count) {
    const Value a = any();
    const Value b = any();
    const Value choices[] = {(a + b) * 0.5,
                             a - b * 0.25,
                             -a,
                             ZeroMul(a, b) * 0.125,
                             a / (b * b + 1.0),
                             a * b - a,
                             ZeroMul(-a, 0.5) + b,  // Exact, so rounding once changes nothing.
                             Apply(Op::kTanh, {a}),
                             Select(Less(a, b), a, ZeroMul(a, b))};
    values.push_back(choices[random() % (with_calls ? 9 : 7)]);
  }
  Values results(outputs);
  std::ranges::generate(results, any);
  return results;
}

class ScalarLoopTest : public SimdTargetTest {};
GW_ON_EVERY_SIMD_TARGET(ScalarLoopTest);

TEST_P(ScalarLoopTest, GivesTheBitsOfOnePlanATrip) {
  constexpr int64_t kTrips = 7;
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const TensorType type{seed % 2 == 0 ? DType::kFloat32 : DType::kFloat64, {1 + seed % 3}};
    LoopBody body{.carried = 1 + seed % 9, .scanned = seed % 4, .reverse = seed % 5 == 0};
    Tensors rows(body.carried + body.scanned + 3);
    Tensors arguments;
    for (int32_t i = 0; i < std::ssize(rows); ++i) {
      rows[i] = RandomTensor(random, type);
      arguments.push_back(
          body.is_scanned(i) ? RandomTensor(random, {type.dtype, {kTrips, type.size()}}) : rows[i]);
      // Zero times infinity, in some trips.
      if (seed % 7 < 2 && i < 6) arguments[i].SetDoubleAt(0, i % 2 == 0 ? 0 : HUGE_VAL);
    }
    body.program = Trace(
        [&](const Values& in) { return RandomTrip(random, in, body.carried + 2, seed % 8 >= 5); },
        rows);
    const Outcome actual = RunScalar(body, arguments, kTrips);
    const Outcome expected =
        RunLoop(*Must(TestDevice().Device::CompileLoop(body, 0)), body, arguments, kTrips);
    EXPECT_EQ(Must(actual.trips), kTrips);
    for (size_t i = 0; i < expected.outputs.size(); ++i) {
      EXPECT_TRUE(Close(actual.outputs[i], expected.outputs[i], 0)) << "output " << i;
    }
  }
}

TEST_P(ScalarLoopTest, StopsAtItsConditionOrAnError) {
  const auto count_down = [](const Values& in) {
    const Value left = in[1] - 1.0;
    return Values{Less(in[2], left), left, Cast(12.0 / left, DType::kInt16)};
  };
  const Tensor yes = MakeTensor(DType::kBool, {}, {1});
  const LoopBody body{Trace(count_down, {yes, I64({}, {0}), I64({}, {0})}), 2, 0, Ends::kWhenFalse};
  const Outcome stopped = RunScalar(body, {yes, I64({}, {5}), I64({}, {2})}, 5);
  EXPECT_EQ(Must(stopped.trips), 3);
  EXPECT_TRUE(Close(stopped.outputs[2], {3, 4, 6, 0, 0}, 0));
  EXPECT_THAT(RunScalar(body, {yes, I64({}, {5}), I64({}, {-3})}, 9).trips,
              FailsWith(absl::StatusCode::kInvalidArgument, "division by zero"));
}

#ifdef __x86_64__
// Else the tests above would pass on the interpreter alone.
TEST(MachineLoopTest, RunsEveryTripThatMeetsNoNan) {
  if (!__builtin_cpu_supports("fma")) GTEST_SKIP() << "the processor has no FMA";
  cpu::ScalarCode code;
  const auto x = code.Load({0, 0}, DType::kFloat64);
  const auto row = code.Load({1, 0}, DType::kFloat64);
  code.Store(code.Compute(Op::kZeroMul, DType::kFloat64, nullptr, {x, row}, nullptr), {0, 0},
             DType::kFloat64);
  code.Finish();
  using Kind = cpu::BlockRole::Kind;
  const auto loop = cpu::MachineLoop::Create(code, {{Kind::kCarried}, {Kind::kRows, 8}}, false);
  ASSERT_NE(loop, nullptr);
  double product = 2;
  double factors[] = {3, HUGE_VAL, 0, 5};
  cpu::Frame::Block blocks[] = {{reinterpret_cast<std::byte*>(&product), nullptr},
                                {reinterpret_cast<std::byte*>(factors), nullptr}};
  EXPECT_EQ(loop->Run(blocks, 4), 2);
  EXPECT_EQ(product, HUGE_VAL);
}
#endif

}  // namespace
}  // namespace gradwire
