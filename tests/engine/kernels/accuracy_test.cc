// The elementary functions and activations across their ranges, and at values that others got
// wrong.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <random>
#include <vector>

#include "tests/engine/kernels/reference.h"
#include "tests/engine/kernels/values.h"
#include "tests/engine/simd_targets.h"

namespace gradwire::cpu {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::Le;

class AccuracyTest : public SimdTargetTest {};
GW_ON_EVERY_SIMD_TARGET(AccuracyTest);

constexpr DType kFloats[] = {DType::kFloat32, DType::kFloat64};

// Random bit patterns, which reach every exponent, and then ranges where the functions bend,
// change formula or underflow.
std::vector<Real> Sweep(DType dtype) {
  constexpr int kSamples = 2000;
  std::mt19937_64 random(3);
  std::vector<Real> values;
  for (int i = 0; i < kSamples; ++i) {
    const uint64_t bits = random();
    values.push_back(ReadElement(dtype, reinterpret_cast<const std::byte*>(&bits)));
  }
  const bool single = dtype == DType::kFloat32;
  for (const double reach : {0.7, 2.0, 7.0, single ? 16.0 : 40.0, single ? 110.0 : 760.0}) {
    std::uniform_real_distribution uniform(-reach, reach);
    for (int i = 0; i < kSamples; ++i) values.push_back(Rounded(dtype, uniform(random)));
  }
  return values;
}

TEST_P(AccuracyTest, FunctionsOfOneOperandKeepTheirBounds) {
  for (const DType dtype : kFloats) {
    const std::vector<Real> x = Sweep(dtype);
    for (const Op op :
         {Op::kExp, Op::kExpm1, Op::kAtan, Op::kFloor, Op::kRound, Op::kLog, Op::kLog1p, Op::kErf,
          Op::kSin, Op::kCos, Op::kSigmoid, Op::kTanh, Op::kSoftplus, Op::kGelu, Op::kGeluSlope,
          Op::kGeluTanh, Op::kGeluTanhSlope}) {
      OpSubject(op, dtype).RunAndCheck({x});
    }
  }
}

TEST_P(AccuracyTest, SwishKeepsItsBoundsForAnyBeta) {
  for (const DType dtype : kFloats) {
    const std::vector<Real> x = Sweep(dtype);
    for (const Op op : {Op::kSwish, Op::kSwishSlope}) {
      for (const Real beta : {1.0L, -1.702L}) {
        OpSubject(op, dtype).RunAndCheck({x, std::vector(x.size(), Rounded(dtype, beta))});
      }
      Subject unit = OpSubject(op, dtype);
      unit.kernel.last_is_constant = true;
      unit.RunAndCheck({x, std::vector<Real>(x.size(), 1)});
    }
  }
}

TEST_P(AccuracyTest, TanhAndSigmoidNeverPassOne) {
  std::vector<Real> saturating;
  for (int i = 5000; i < 40000; i += 7) saturating.push_back(i / 1000.0L);
  for (const DType dtype : kFloats) {
    for (const Op op : {Op::kTanh, Op::kSigmoid}) {
      const std::vector<Real> y = KernelOf(op, dtype)({saturating});
      EXPECT_THAT(y, Each(AllOf(Ge(0.99), Le(1))));
      EXPECT_EQ(y.back(), 1);
    }
  }
}

TEST_P(AccuracyTest, SinAndCosKeepTheirBoundsBesideTheirZeros) {
  for (const DType dtype : kFloats) {
    std::vector<Real> x;
    for (int64_t turns = 1; turns < int64_t{1} << 50; turns += 1 + turns / 200) {
      x.push_back(Rounded(dtype, turns * std::numbers::pi_v<Real> / 2));
    }
    OpSubject(Op::kSin, dtype).RunAndCheck({x});
    OpSubject(Op::kCos, dtype).RunAndCheck({x});
  }
}

TEST_P(AccuracyTest, PowKeepsItsBoundFromUnderflowToOverflow) {
  std::mt19937_64 random(4);
  for (const DType dtype : kFloats) {
    const double reach = dtype == DType::kFloat32 ? 110 : 760;
    const std::vector<Real> x = Sweep(dtype);
    std::vector<Real> y;
    for (const Real base : x) {
      const Real power =
          std::uniform_real_distribution(-reach, reach)(random) / std::log(std::abs(base));
      y.push_back(Rounded(dtype, base < 0 ? std::round(power) : power));
    }
    OpSubject(Op::kPow, dtype).RunAndCheck({x, y});
  }
}

TEST_P(AccuracyTest, PowOfIntegersIsExact) {
  for (const DType dtype : kFloats) {
    std::vector<Real> bases;
    std::vector<Real> powers;
    std::vector<Real> expected;
    for (int base = -300; base <= 300; ++base) {
      Real product = 1;
      for (int power = 0; power < 30 && Ulp(dtype, product) <= 1; ++power) {
        bases.push_back(base);
        powers.push_back(power);
        expected.push_back(product);
        product *= base;
      }
    }
    EXPECT_TRUE(KernelOf(Op::kPow, dtype)({bases, powers}) == expected) << Name(dtype);
  }
}

MATCHER_P2(IsNear, value, relative, "") {
  return std::abs(arg - value) <= relative * std::abs(value);
}

TEST_P(AccuracyTest, SigmoidAndSoftplusDoNotFlushTheirTails) {
  for (const DType dtype : kFloats) {
    EXPECT_THAT(KernelOf(Op::kSigmoid, dtype)({{-18}}), ElementsAre(IsNear(1.523e-8, 1e-4)));
    EXPECT_THAT(KernelOf(Op::kSoftplus, dtype)({{-12.3392}}), ElementsAre(IsNear(4.377e-6, 1e-4)));
  }
}

TEST_P(AccuracyTest, GeneralReluLeaksShiftsAndCaps) {
  const auto near = [](double value) { return IsNear(value, 1e-6); };
  const std::vector<std::vector<Real>> operands = {
      {-2, 0, 1, 7}, std::vector<Real>(4, 0.1), std::vector<Real>(4, 0.4), std::vector<Real>(4, 6)};
  for (const DType dtype : kFloats) {
    EXPECT_THAT(KernelOf(Op::kGeneralRelu, dtype)(operands),
                ElementsAre(near(-0.6), near(-0.4), near(0.6), 6));
    EXPECT_THAT(KernelOf(Op::kGeneralReluSlope, dtype)(operands),
                ElementsAre(near(0.1), near(0.1), 1, 0));
    // A tie with the cap shares the gradient.
    EXPECT_THAT(KernelOf(Op::kGeneralReluSlope, dtype)({{6.5}, {0.1}, {0.5}, {6}}),
                ElementsAre(0.5));
  }
}

// The float16 example in Huawei's Ascend C manual, which is itself up to 0.24% from exact.
TEST_P(AccuracyTest, SwishMatchesTheAscendExample) {
  const std::vector<Real> in = {0.5312,   -3.654, -2.92,  3.787,  -3.059, 3.77,   0.571,  -0.668,
                                -0.09534, 0.5454, -1.801, -1.791, 1.563,  0.878,  3.973,  1.799,
                                2.023,    1.018,  3.082,  -3.814, 2.254,  -3.717, 0.4675, -0.4631,
                                -2.47,    0.9814, -0.854, 3.31,   3.256,  3.764,  1.867,  -1.773};
  const std::vector<Real> out = {
      0.3784,   -0.007263, -0.02016, 3.78,     -0.01666, 3.762,     0.414,  -0.1622,
      -0.04382, 0.3909,    -0.0803,  -0.08105, 1.461,    0.717,     3.969,  1.719,
      1.96,     0.8647,    3.066,    -0.00577, 2.207,    -0.006626, 0.3223, -0.1448,
      -0.03622, 0.8257,    -0.1617,  3.297,    3.244,    3.756,     1.792,  -0.0825};
  const std::vector<Real> x = CastKernelOf(DType::kFloat16, DType::kFloat32)({in});
  const std::vector<Real> y =
      KernelOf(Op::kSwish, DType::kFloat32)({x, std::vector<Real>(x.size(), 1.702)});
  const std::vector<Real> narrowed = CastKernelOf(DType::kFloat32, DType::kFloat16)({y});
  for (size_t i = 0; i < out.size(); ++i) EXPECT_THAT(narrowed[i], IsNear(out[i], 0.004)) << in[i];
}

}  // namespace
}  // namespace gradwire::cpu
