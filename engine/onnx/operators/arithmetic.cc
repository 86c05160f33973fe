// Element-wise arithmetic.
#include <optional>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

template <Op kOp>
Value Fold(const NodeInputs& in) {
  Value result = in[0];
  for (const Value next : ValueSpan(in.values).subspan(1)) result = Apply(kOp, {result, next});
  return result;
}

Value LowerMean(const NodeInputs& in) {
  return Fold<Op::kAdd>(in) / static_cast<double>(in.values.size());
}

Value LowerReciprocal(const NodeInputs& in) { return 1.0 / in[0]; }

Value LowerCeil(const NodeInputs& in) { return Ceil(in[0]); }

// The remainder with the sign of the divisor.
Value LowerFlooredMod(const NodeInputs& in) {
  const Value divisor = in[1];
  const Value rest = Rem(in[0], divisor);
  const Value opposed = Apply(Op::kXor, {Less(rest, 0.0), Less(divisor, 0.0)});
  const Value result = Select(And(opposed, Not(Equal(rest, 0.0))), rest + divisor, rest);
  if (!IsFloat(result.dtype())) return result;
  const Value signed_zero = 0.0 * Apply(Op::kSign, {divisor});
  return WithDerivativeOf(Select(Equal(result, 0.0), signed_zero, result), result);
}

Lowering ReadMod(NodeReader& node) {
  return node.Flag("fmod", false) ? Primitive<Op::kRem> : LowerFlooredMod;
}

// By repeated squaring. Of a negative exponent only the parity counts, which is its lowest bit.
Value WholePower(Value base, Value exponent) {
  const double known = exponent.uniform().value_or(-1);
  const int bits = known >= 0 && known < 64 ? 6 : 63;
  Value power = ScalarLike(base, 1);
  Value square = base;
  for (int bit = 0; bit < bits; ++bit, square = square * square) {
    power = Select(Equal(And(ShiftRight(exponent, bit), 1), 0.0), power, power * square);
  }
  const Value is_fraction = And(Less(exponent, 0.0), Not(Equal(Abs(base), 1)));
  return Select(is_fraction, ScalarLike(base, 0), power);
}

Value IntegerPow(Value base, Value exponent) {
  const Value whole = WholePower(base, Cast(exponent, DType::kInt64));
  if (!IsFloat(exponent.dtype())) return whole;
  const Value rounded = Pow(Cast(base, DType::kFloat64), Cast(exponent, DType::kFloat64));
  return Select(Equal(Floor(exponent), exponent), whole, Cast(rounded, base.dtype()));
}

Value LowerPow(const NodeInputs& in) {
  if (IsInteger(in[0].dtype())) return IntegerPow(in[0], in[1]);
  if (in[0].dtype() == in[1].dtype()) return Pow(in[0], in[1]);
  const Value base = Widened(in[0]);  // A 16-bit float could not hold the exponent.
  return Cast(Pow(base, Cast(in[1], base.dtype())), in[0].dtype());
}

// Min and Max would halve the gradient at a bound.
Value Clip(Value x, Value low, Value high) {
  if (low) x = Select(Less(x, low), low, x);
  return high ? Select(Less(high, x), high, x) : x;
}

Lowering ReadClip(NodeReader& node) {
  const auto bound = [&](const std::string& name, size_t position) {
    node.IsStillAttribute(name, position, 11);
    return [position, attribute = node.Optional<float>(name)](const NodeInputs& in) {
      if (attribute) return Cast(in.builder.Scalar(DType::kFloat32, *attribute), in[0].dtype());
      return in.has(position) ? in[position] : Value();
    };
  };
  return [low = bound("min", 1), high = bound("max", 2)](const NodeInputs& in) {
    return Clip(in[0], low(in), high(in));
  };
}

}  // namespace

std::vector<Operator> ArithmeticOperators() {
  constexpr Arity kMany = {1, Arity::kVariadic};
  constexpr absl::string_view kTies = "With more than two inputs, a tie is shared pair by pair.";
  return {
      {.name = "Abs", .read = Plain<Primitive<Op::kAbs>>},
      {.name = "Add", .read = Plain<Primitive<Op::kAdd>>, .inputs = {2}},
      {.name = "Ceil", .read = Plain<LowerCeil>},
      {.name = "Clip",
       .read = ReadClip,
       .inputs = {1, 3},
       .fixed_inputs = {1, 2},
       .note = "The gradient passes at the bounds."},
      {.name = "Div", .read = Plain<Primitive<Op::kDiv>>, .inputs = {2}},
      {.name = "Erf", .read = Plain<Primitive<Op::kErf>>, .takes = Takes::kFloatsSoFar},
      {.name = "Exp", .read = Plain<Primitive<Op::kExp>>},
      {.name = "Expm1", .read = Plain<Primitive<Op::kExpm1>>},
      {.name = "Floor", .read = Plain<Primitive<Op::kFloor>>},
      {.name = "Log", .read = Plain<Primitive<Op::kLog>>},
      {.name = "Log1p", .read = Plain<Primitive<Op::kLog1p>>},
      {.name = "Max", .read = Plain<Fold<Op::kMax>>, .inputs = kMany, .note = kTies},
      {.name = "Mean", .read = Plain<LowerMean>, .inputs = kMany, .takes = Takes::kFloats},
      {.name = "Min", .read = Plain<Fold<Op::kMin>>, .inputs = kMany, .note = kTies},
      {.name = "Mod", .read = ReadMod, .inputs = {2}},
      {.name = "Mul", .read = Plain<Primitive<Op::kMul>>, .inputs = {2}},
      {.name = "Neg", .read = Plain<Primitive<Op::kNeg>>},
      {.name = "Pow",
       .read = Plain<LowerPow>,
       .inputs = {2},
       .fixed_inputs = {1},
       .note = "An integer to a negative power is truncated."},
      {.name = "Reciprocal", .read = Plain<LowerReciprocal>, .takes = Takes::kFloats},
      {.name = "Round", .read = Plain<Primitive<Op::kRound>>},
      {.name = "Sign", .read = Plain<Primitive<Op::kSign>>},
      {.name = "Sqrt", .read = Plain<Primitive<Op::kSqrt>>},
      {.name = "Sub", .read = Plain<Primitive<Op::kSub>>, .inputs = {2}},
      {.name = "Sum", .read = Plain<Fold<Op::kAdd>>, .inputs = kMany},
      {.domain = kGradwireDomain, .name = "Log1p", .read = Plain<Primitive<Op::kLog1p>>},
  };
}

}  // namespace gradwire
