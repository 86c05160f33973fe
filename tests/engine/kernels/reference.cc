#include "tests/engine/kernels/reference.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>
#include <numbers>
#include <utility>

namespace gradwire::cpu {
namespace {

constexpr Real kSqrt2 = std::numbers::sqrt2_v<Real>;
constexpr Real kNormalDensityAtZero = std::numbers::inv_sqrtpi_v<Real> / kSqrt2;
constexpr Real kGeluScale = 4 * kNormalDensityAtZero;
constexpr Real kGeluCubic = 0.044715L;

Real Sigmoid(Real t) { return t > 0 ? 1 / (1 + std::exp(-t)) : std::exp(t) / (1 + std::exp(t)); }
Real GeluTanhArgument(Real x) { return kGeluScale * (x + kGeluCubic * x * x * x); }
Real NormalBelow(Real x) { return std::erfc(-x / kSqrt2) / 2; }

// The slope of x g(x), given g and x g'. It crosses 0, so errors are measured against its terms.
Expected ProductSlope(DType dtype, Real x, Real gate, Real gate_term) {
  if (std::isinf(x)) return {x > 0 ? 1.0L : 0.0L, Ulp(dtype, 0)};
  return {gate + gate_term, 10 * Ulp(dtype, std::abs(gate) + std::abs(gate_term))};
}

Expected SigmoidGateSlope(DType dtype, Real t, Real x_dt_dx) {
  return ProductSlope(dtype, t, Sigmoid(t), x_dt_dx * Sigmoid(t) * Sigmoid(-t));
}

// A target with FMA does not round the first term, and the sum may be flushed to 0.
Expected Moment(DType dtype, Real kept, Real added) {
  const Real smallest_normal = Ulp(dtype, 0) / Ulp(dtype, 1);
  return {kept + added, 3 * Ulp(dtype, std::abs(kept) + std::abs(added)) + smallest_normal};
}

template <typename T>
T Min(T a, T b) {
  return b < a || std::isnan(b) ? b : a;
}

// Ops that are a few correctly rounded steps are done in T, and must match exactly.
template <typename T>
Expected FloatReference(Op op, std::span<const Real> operands) {
  constexpr DType kDType = DTypeOf<T>();
  T padded[kMaxElementwiseOperands] = {};
  std::ranges::transform(operands, padded, [](Real value) { return static_cast<T>(value); });
  const auto [a, b, c, d, e] = padded;
  const Real x = a;
  const auto within = [](Real ulps, Real value) {
    return Expected{value, ulps * Ulp(kDType, value)};
  };
  const T leaky = a > 0 ? a : b * a;
  const T leaky_slope = a > 0 ? 1 : b;
  // clang-format off
  switch (op) {
    case Op::kNeg: return {-a};
    case Op::kAbs: return {std::abs(a)};
    case Op::kSign: return {a == 0 || std::isnan(a) ? a : std::copysign(T{1}, a)};
    case Op::kAdd: return {a + b};
    case Op::kSub: return {a - b};
    case Op::kMul: return {a * b};
    case Op::kDiv: return {a / b};
    case Op::kMin: return {Min(a, b)};
    case Op::kMax: return {-Min(-a, -b)};
    case Op::kZeroMul: return {(a == 0 || b == 0) && std::isnan(a * b) ? 0 : a * b};
    case Op::kRem: return {std::fmod(a, b)};
    case Op::kFloor: return {std::floor(a)};
    case Op::kRound: return {std::nearbyint(a)};
    case Op::kExpm1: return within(4, std::expm1(x));
    case Op::kAtan: return within(4, std::atan(x));
    case Op::kPow: return within(1, std::pow(x, Real{b}));
    case Op::kSqrt: return {std::sqrt(a)};
    case Op::kExp: return within(4, std::exp(x));
    case Op::kLog: return within(4, std::log(x));
    case Op::kLog1p: return within(4, std::log1p(x));
    case Op::kErf: return within(4, std::erf(x));
    case Op::kSin: return within(4, std::sin(x));
    case Op::kCos: return within(4, std::cos(x));
    case Op::kRelu: return {a < 0 ? 0 : a};
    case Op::kLeakyRelu: return {leaky};
    case Op::kLeakyReluSlope: return {leaky_slope};
    case Op::kGeneralRelu: return {Min(leaky - c, d)};
    case Op::kGeneralReluSlope:
      if (leaky - c > d) return {0};
      return {leaky - c == d ? leaky_slope / 2 : leaky_slope};
    case Op::kSigmoid: return within(4, Sigmoid(x));
    case Op::kSigmoidSlope: return within(2, x * (1 - x));
    case Op::kTanh: return within(4, std::tanh(x));
    case Op::kTanhSlope: return within(2, (1 - x) * (1 + x));
    case Op::kSoftplus: return within(4, (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x))));
    case Op::kSwish: return within(4, x * Sigmoid(b * a));
    case Op::kSwishSlope: return SigmoidGateSlope(kDType, b * a, b * a);
    case Op::kGelu: return within(12, x * NormalBelow(x));
    case Op::kGeluSlope:
      return ProductSlope(kDType, x, NormalBelow(x), x * kNormalDensityAtZero * std::exp(-x * x / 2));
    case Op::kGeluTanh: return within(5, x * Sigmoid(GeluTanhArgument(x)));
    case Op::kGeluTanhSlope:
      return SigmoidGateSlope(kDType, GeluTanhArgument(x), kGeluScale * (x + 3 * kGeluCubic * x * x * x));
    case Op::kMoment: return Moment(kDType, c * a, d * b);
    case Op::kSquareMoment: return Moment(kDType, c * a, d * b * b);
    case Op::kAdamUpdate: return {a - d * b / (std::sqrt(c) + e)};
    default: break;
  }
  // clang-format on
  ADD_FAILURE() << "No float reference for op " << static_cast<int>(op);
  return {0};
}

// The low bits of `value`, as an integer of `dtype`.
Real Wrapped(DType dtype, __uint128_t value) {
  return ReadElement(dtype, reinterpret_cast<const std::byte*>(&value));
}

uint64_t SplitMix64(uint64_t seed, uint64_t skipped) {
  uint64_t z = seed + (skipped + 1) * 0x9e3779b97f4a7c15;
  for (const auto& [shift, factor] :
       {std::pair<int, uint64_t>(30, 0xbf58476d1ce4e5b9), {27, 0x94d049bb133111eb}, {31, 1}}) {
    z = (z ^ (z >> shift)) * factor;
  }
  return z;
}

Real IntegerReference(Op op, DType dtype, std::span<const Real> operands) {
  const auto a = static_cast<__int128_t>(operands.front());
  const auto b = static_cast<__int128_t>(operands.back());
  const int bits = 8 * static_cast<int>(SizeOf(dtype));
  const int count = b >= 0 && b < bits ? static_cast<int>(b) : bits;
  const uint64_t mask = ~uint64_t{0} >> (64 - bits);
  // clang-format off
  switch (op) {
    case Op::kNot: return dtype == DType::kBool ? a == 0 : Wrapped(dtype, ~a);
    case Op::kAnd: return Wrapped(dtype, a & b);
    case Op::kOr: return Wrapped(dtype, a | b);
    case Op::kXor: return Wrapped(dtype, a ^ b);
    case Op::kShiftLeft: return Wrapped(dtype, static_cast<__uint128_t>(a) << count);
    case Op::kShiftRight: return Wrapped(dtype, a >> count);
    case Op::kHash: return Wrapped(dtype, SplitMix64(a & mask, b & mask));
    case Op::kRem: return Wrapped(dtype, a % b);
    case Op::kNeg: return Wrapped(dtype, -a);
    case Op::kAbs: return Wrapped(dtype, a < 0 ? -a : a);
    case Op::kSign: return Wrapped(dtype, std::clamp<__int128_t>(a, -1, 1));
    case Op::kAdd: return Wrapped(dtype, a + b);
    case Op::kSub: return Wrapped(dtype, a - b);
    case Op::kMul: return Wrapped(dtype, static_cast<__uint128_t>(a) * b);
    case Op::kDiv: return Wrapped(dtype, a / b);
    case Op::kMin: return Wrapped(dtype, std::min(a, b));
    case Op::kMax: return Wrapped(dtype, std::max(a, b));
    default: break;
  }
  // clang-format on
  ADD_FAILURE() << "No integer reference for op " << static_cast<int>(op);
  return 0;
}

Expected Reference(Op op, DType dtype, std::span<const Real> x) {
  if (op == Op::kSelect) return {x[0] != 0 ? x[1] : x[2]};
  if (op == Op::kEqual) return {static_cast<Real>(x[0] == x[1])};
  if (op == Op::kLess) return {static_cast<Real>(x[0] < x[1])};
  if (op == Op::kLessEqual) return {static_cast<Real>(x[0] <= x[1])};
  if (dtype == DType::kFloat32) return FloatReference<float>(op, x);
  if (dtype == DType::kFloat64) return FloatReference<double>(op, x);
  return {IntegerReference(op, dtype, x)};
}

Real CastReference(DType from, DType to, Real x) {
  if (to == DType::kBool) return x != 0;
  if (IsFloat(to)) return Rounded(to, x);
  if (IsFloat(from)) x = std::isnan(x) ? 0 : std::clamp(x, Lowest(to), Highest(to));
  return Wrapped(to, static_cast<__int128_t>(x));
}

bool IsInDomain(DType dtype, Domain domain) {
  if (IsHalf(dtype)) return false;
  if (domain == Domain::kFloats) return IsFloat(dtype);
  if (domain == Domain::kIntegers) return IsInteger(dtype);
  if (domain == Domain::kBits) return !IsFloat(dtype);
  return domain == Domain::kAny || dtype != DType::kBool;
}

#define GRADWIRE_OP_NAME(name, ...) #name,
constexpr const char* kOpNames[] = {GRADWIRE_ELEMENTWISE_OPS(GRADWIRE_OP_NAME)};
#undef GRADWIRE_OP_NAME

}  // namespace

bool Subject::Check(std::span<const Real> operands, Real actual) const {
  const Expected expected = reference(operands);
  if (Identical(actual, Rounded(kernel.result, expected.value))) return true;
  if (std::isfinite(expected.value) && std::abs(actual - expected.value) < expected.tolerance)
    return true;
  testing::Message listed;
  for (const Real operand : operands) listed << ' ' << std::setprecision(20) << operand;
  ADD_FAILURE() << std::setprecision(20) << name << " of" << listed << " gave " << actual
                << ", not " << expected.value << " within " << expected.tolerance;
  return false;
}

std::vector<Real> Subject::RunAndCheck(const std::vector<std::vector<Real>>& operands) const {
  std::vector<Real> results = kernel(operands);
  std::vector<Real> element(operands.size());
  for (size_t i = 0; i < results.size(); ++i) {
    for (size_t k = 0; k < operands.size(); ++k) element[k] = operands[k][i];
    if (!Check(element, results[i])) break;
  }
  return results;
}

Subject OpSubject(Op op, DType dtype) {
  return {std::string(Name(dtype)) + " " + kOpNames[std::to_underlying(op)], KernelOf(op, dtype),
          [=](std::span<const Real> x) { return Reference(op, dtype, x); }};
}

Subject CastSubject(DType from, DType to) {
  return {std::string(Name(from)) + " to " + Name(to), CastKernelOf(from, to),
          [=](std::span<const Real> x) { return Expected{CastReference(from, to, x[0])}; }};
}

std::vector<Subject> AllSubjects() {
  std::vector<Subject> subjects;
  for (const DType dtype : kAllDTypes) {
    for (size_t number = 0; number < std::size(kOpNames); ++number) {
      const auto op = static_cast<Op>(number);
      if (op != Op::kCast && IsInDomain(dtype, SignatureOf(op).domain))
        subjects.push_back(OpSubject(op, dtype));
    }
    for (const DType to : kAllDTypes) subjects.push_back(CastSubject(dtype, to));
  }
  return subjects;
}

}  // namespace gradwire::cpu
