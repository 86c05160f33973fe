#include "engine/program/activation_patterns.h"

#include <array>
#include <cmath>
#include <numbers>

#include "engine/program/decompose.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

// Whether x is `exact` to the precision of its dtype. A coarser constant makes another function.
bool IsConstant(Value x, double exact) {
  const int mantissa_bits = x.dtype() == DType::kFloat64   ? 52
                            : x.dtype() == DType::kFloat32 ? 23
                                                           : 10;
  const std::optional<double> value = x.uniform();
  return value && std::abs(*value / exact - 1) <= std::ldexp(2.0, -mantissa_bits);
}

// The other operand, if x is the commutative `op` of `constant` and something.
Value Without(Value x, Op op, double constant) {
  if (!x) return {};
  if (op == Op::kMul && x.op() == Op::kDiv && IsConstant(x.operand(1), 1 / constant)) {
    return x.operand(0);
  }
  if (x.op() != op) return {};
  if (IsConstant(x.operand(0), constant)) return x.operand(1);
  return IsConstant(x.operand(1), constant) ? x.operand(0) : Value();
}

// The other factor, if `product` is `factor` times something.
Value Cofactor(Value product, Value factor) {
  if (!product || product.op() != Op::kMul) return {};
  if (product.operand(0) == factor) return product.operand(1);
  return product.operand(1) == factor ? product.operand(0) : Value();
}

Value MatchSwish(Value x, Value gate) {
  if (gate.op() != Op::kSigmoid) return {};
  const Value beta = gate.operand(0) == x ? ScalarLike(x, 1) : Cofactor(gate.operand(0), x);
  return beta ? Apply(Op::kSwish, {x, beta}) : Value();
}

// x * gate / 2, where the gate is 1 + Erf(...) or 1 + Tanh(...).
Value MatchGelu(Value x, Value gate) {
  const Value curve = Without(gate, Op::kAdd, 1);
  if (!curve) return {};
  if (curve.op() == Op::kErf && Without(curve.operand(0), Op::kMul, 1 / std::numbers::sqrt2) == x) {
    return Apply(Op::kGelu, {x});
  }
  if (curve.op() != Op::kTanh) return {};
  const Value sum = Without(curve.operand(0), Op::kMul, kGeluTanhScale);
  if (!sum || sum.op() != Op::kAdd) return {};
  for (const int side : {0, 1}) {
    const Value cube = Without(sum.operand(1 - side), Op::kMul, kGeluTanhCubic);
    if (sum.operand(side) == x && Cofactor(Cofactor(cube, x), x) == x) {
      return Apply(Op::kGeluTanh, {x});
    }
  }
  return {};
}

// The three factors of a GELU may be grouped in any way.
Value MatchGeluFactors(Value pair, Value third) {
  if (pair.op() != Op::kMul) return {};
  const std::array factors = {pair.operand(0), pair.operand(1), third};
  for (int half = 0; half < 3; ++half) {
    if (factors[half].uniform() != 0.5) continue;
    const Value a = factors[(half + 1) % 3];
    const Value b = factors[(half + 2) % 3];
    if (const Value gelu = MatchGelu(a, b)) return gelu;
    if (const Value gelu = MatchGelu(b, a)) return gelu;
  }
  return {};
}

}  // namespace

Value MatchActivation(Value a, Value b) {
  for (const auto match : {MatchSwish, MatchGeluFactors}) {
    if (const Value activation = match(a, b)) return activation;
    if (const Value activation = match(b, a)) return activation;
  }
  return {};
}

}  // namespace gradwire
