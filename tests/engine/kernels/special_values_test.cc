// Zeros, subnormals, extremes, infinities and NaN, and the edges of each cast.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "tests/engine/kernels/reference.h"
#include "tests/engine/kernels/values.h"
#include "tests/engine/simd_targets.h"

namespace gradwire::cpu {
namespace {

class SpecialValuesTest : public SimdTargetTest {};
GW_ON_EVERY_SIMD_TARGET(SpecialValuesTest);

constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();

// Every combination of special values, as a list for each operand.
std::vector<std::vector<Real>> Combinations(const Subject& subject) {
  const std::vector<DType>& dtypes = subject.kernel.inputs;
  std::vector<std::vector<Real>> choices;
  size_t count = 1;
  for (const DType dtype : dtypes) {
    choices.push_back(dtypes.size() <= 3 ? SpecialValues(dtype)
                                         : std::vector<Real>{0, 1, -2.5, kInfinity, kNan});
    if (IsInteger(dtype) && choices.size() == 2 &&
        (subject.name.ends_with("Div") || subject.name.ends_with("Rem")))
      std::erase(choices.back(), 0);
    count *= choices.back().size();
  }
  std::vector<std::vector<Real>> operands(dtypes.size());
  for (size_t i = 0; i < count; ++i) {
    size_t rest = i;
    for (size_t k = 0; k < dtypes.size(); ++k) {
      operands[k].push_back(choices[k][rest % choices[k].size()]);
      rest /= choices[k].size();
    }
  }
  return operands;
}

TEST_P(SpecialValuesTest, EveryKernelIsRight) {
  for (const Subject& subject : AllSubjects()) subject.RunAndCheck(Combinations(subject));
}

// Rare inputs send their neighbours down a slower path too, which must not change them.
TEST_P(SpecialValuesTest, AResultIsTheSameAloneAndInAnyLane) {
  constexpr size_t kSpacing = 7;  // Odd, so that special values visit every lane.
  std::mt19937_64 random(2);
  for (const Subject& subject : AllSubjects()) {
    const std::vector<DType>& dtypes = subject.kernel.inputs;
    if (!IsFloat(dtypes[0])) continue;
    std::vector<std::vector<Real>> row(dtypes.size());
    for (size_t k = 0; k < dtypes.size(); ++k) {
      std::vector<Real> special = SpecialValues(dtypes[k]);
      std::ranges::shuffle(special, random);
      for (size_t i = 0; i < kSpacing * special.size(); ++i) {
        row[k].push_back(i % kSpacing == k % 2 ? special[i / kSpacing]
                                               : OrdinaryValue(dtypes[k], random));
      }
    }
    const std::vector<Real> together = subject.kernel(row);
    std::vector<std::vector<Real>> alone(dtypes.size(), {0});
    for (size_t i = 0; i < together.size(); ++i) {
      for (size_t k = 0; k < dtypes.size(); ++k) alone[k][0] = row[k][i];
      ASSERT_PRED2(Identical, subject.kernel(alone)[0], together[i])
          << subject.name << " of " << row[0][i];
    }
  }
}

TEST_P(SpecialValuesTest, OddFunctionsKeepTheSignOfZero) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const Op op : {Op::kLog1p, Op::kErf, Op::kSin, Op::kTanh, Op::kGelu, Op::kGeluTanh}) {
      const Subject subject = OpSubject(op, dtype);
      for (const Real zero : {0.0L, -0.0L})
        EXPECT_PRED2(Identical, subject.kernel({{zero}})[0], zero) << subject.name;
    }
  }
}

TEST_P(SpecialValuesTest, PowMatchesCExactlyAtZerosInfinitiesAndOne) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const Subject pow = OpSubject(Op::kPow, dtype);
    const std::vector<std::vector<Real>> operands = Combinations(pow);
    const std::vector<Real> results = pow.kernel(operands);
    for (size_t i = 0; i < results.size(); ++i) {
      const Real expected = std::pow(operands[0][i], operands[1][i]);
      if (std::isnormal(expected) && std::abs(expected) != 1) continue;
      EXPECT_PRED2(Identical, results[i], Rounded(dtype, expected))
          << operands[0][i] << " ^ " << operands[1][i];
    }
  }
}

TEST_P(SpecialValuesTest, AMomentBelowTheNormalNumbersBecomesZero) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const Real normal = Ulp(dtype, 0) / Ulp(dtype, 1);
    for (const Op op : {Op::kMoment, Op::kSquareMoment}) {
      EXPECT_EQ(KernelOf(op, dtype)(
                    {{2 * normal, normal, -normal}, {0, 0, 0}, {0.5, 0.5, 0.5}, {1, 1, 1}}),
                (std::vector<Real>{normal, 0, 0}));
    }
  }
}

TEST_P(SpecialValuesTest, FloatsSaturateAtTheEndsOfEachInteger) {
  for (const DType from : {DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
    for (const DType to : kAllDTypes) {
      if (!IsInteger(to)) continue;
      std::vector<Real> values;
      for (const Real end : {Lowest(to), Highest(to), Highest(to) / 2}) {
        for (const Real step : {Ulp(from, end) / 2, 0.5L}) {
          for (int i = -4; i <= 4; ++i) values.push_back(Rounded(from, end + i * step));
        }
      }
      CastSubject(from, to).RunAndCheck({values});
    }
  }
}

// Every finite non-negative float16, in order.
std::vector<Real> Halves() {
  std::vector<Real> halves(0x7C00);
  uint16_t bits = 0;
  for (Real& half : halves) {
    half = ReadElement(DType::kFloat16, reinterpret_cast<const std::byte*>(&bits));
    ++bits;
  }
  return halves;
}

TEST_P(SpecialValuesTest, EveryFloat16WidensExactly) {
  const std::vector<Real> halves = Halves();
  EXPECT_TRUE(CastKernelOf(DType::kFloat16, DType::kFloat32)({halves}) == halves);
}

// A float64 just off a tie becomes the tie itself if it is rounded to float32 first.
TEST_P(SpecialValuesTest, RoundsOnceToFloat16AroundEveryTie) {
  const std::vector<Real> halves = Halves();
  for (const DType from : {DType::kFloat32, DType::kFloat64}) {
    std::vector<Real> values;
    std::vector<Real> expected;
    for (size_t i = 0; i < halves.size(); ++i) {
      const Real sign = i % 3 == 0 ? -1 : 1;
      const Real down = sign * halves[i];
      const Real up = sign * (i + 1 < halves.size() ? halves[i + 1] : kInfinity);
      const Real tie = down + sign * Ulp(DType::kFloat16, down) / 2;
      const Real nudge = sign * Ulp(from, tie);
      values.insert(values.end(), {tie - nudge, tie, tie + nudge});
      expected.insert(expected.end(), {down, i % 2 == 0 ? down : up, up});
    }
    const std::vector<Real> results = CastKernelOf(from, DType::kFloat16)({values});
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_PRED2(Identical, results[i], expected[i]) << Name(from) << " " << values[i];
    }
  }
}

}  // namespace
}  // namespace gradwire::cpu
