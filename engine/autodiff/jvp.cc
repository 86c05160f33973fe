#include "engine/autodiff/jvp.h"

#include <algorithm>
#include <numbers>

#include "engine/autodiff/family_rules.h"
#include "engine/program/decompose.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

bool AnyPresent(ValueSpan values) {
  return std::ranges::any_of(values, [](Value value) { return static_cast<bool>(value); });
}

// The partial derivative of y = op(in...) with respect to in[index], or an absent value where it
// is left to the primitive's decomposition.
Value Partial(Op op, ValueSpan in, Value y, size_t index) {
  const Value x = in[0];
  const bool first = index == 0;
  const auto slope = [&](Op slope_op) { return first ? Apply(slope_op, in) : Value(); };
  // clang-format off
  switch (op) {
    case Op::kAbs: return Apply(Op::kSign, {x});
    case Op::kMul:
    case Op::kZeroMul: return in[1 - index];
    case Op::kDiv: return first ? 1 / in[1] : -(y / in[1]);
    case Op::kRem: return first ? ScalarLike(x, 1) : Round((y - x) / in[1]);
    case Op::kMin: return ShareOfMax(in[1 - index], in[index]);
    case Op::kMax: return ShareOfMax(in[index], in[1 - index]);
    case Op::kPow: return first ? ZeroMul(in[1], Pow(x, in[1] - 1)) : ZeroMul(y, Log(x));
    case Op::kSqrt: return 0.5 / y;
    case Op::kExp: return y;
    case Op::kExpm1: return Exp(x);
    case Op::kLog: return 1 / x;
    case Op::kLog1p: return 1 / (1 + x);
    case Op::kSin: return Apply(Op::kCos, {x});
    case Op::kCos: return -Apply(Op::kSin, {x});
    case Op::kAtan: return 1 / (1 + x * x);
    case Op::kErf: return 2 * std::numbers::inv_sqrtpi * Exp(-(x * x));
    case Op::kRelu: return Apply(Op::kLeakyReluSlope, {y, ScalarLike(y, 0)});
    case Op::kLeakyRelu: return slope(Op::kLeakyReluSlope);
    case Op::kGeneralRelu: return slope(Op::kGeneralReluSlope);
    case Op::kSigmoid: return Apply(Op::kSigmoidSlope, {y});
    case Op::kTanh: return Apply(Op::kTanhSlope, {y});
    case Op::kSigmoidSlope: return 1 - 2 * x;
    case Op::kTanhSlope: return -2 * x;
    case Op::kSoftplus: return Sigmoid(x);
    case Op::kSwish: return slope(Op::kSwishSlope);
    case Op::kGelu: return slope(Op::kGeluSlope);
    case Op::kGeluTanh: return slope(Op::kGeluTanhSlope);
    default: return {};
  }
  // clang-format on
}

Value DecomposedTangent(Op op, const Duals& operands) {
  Builder& builder = operands.primals[0].builder();
  Builder scratch;
  Values inputs;
  for (const Value operand : operands.primals) inputs.push_back(scratch.Input(operand.type()));
  const Value result = Decompose(op, inputs);
  if (!result) return builder.Fail(absl::InternalError(absl::StrCat(Name(op), " has no JVP rule")));
  const absl::StatusOr<ProgramPtr> program = scratch.Build({result});
  if (!program.ok()) return builder.Fail(program.status());
  return Jvp(builder, **program, operands).tangents[0];
}

Value ElementwiseTangent(Op op, Duals operands, Value y) {
  Value sum;
  for (size_t index = 0; index < operands.tangents.size(); ++index) {
    Value& tangent = operands.tangents[index];
    if (!tangent) continue;
    if (const Value partial = Partial(op, operands.primals, y, index)) {
      sum = AddTerms(sum, ZeroMul(partial, std::exchange(tangent, {})));
    }
  }
  return AnyPresent(operands.tangents) ? AddTerms(sum, DecomposedTangent(op, operands)) : sum;
}

Value WeightedRowSum(Value weights, Value t) { return Sum(ZeroMul(weights, t), {-1}); }

Value SoftmaxTangent(Value probabilities, Value t) {
  return ZeroMul(probabilities, t - WeightedRowSum(probabilities, t));
}

// Tied extremes share the derivative evenly.
Value ExtremeTangent(const Instruction& reduction, Value x, Value y, Value t) {
  const auto sum = [&](Value terms) {
    return x.builder().Emit(Op::kReduceSum, y.type(), {terms}, reduction.attributes);
  };
  const Value chosen = Cast(Equal(x, y), x.dtype());
  return sum(ZeroMul(chosen / sum(chosen), t));
}

Value ScatterMaxTangent(const Instruction& scatter, ValueSpan in, Value y, Value t) {
  const Dims axes = {scatter.attributes[0], scatter.attributes[0]};
  const auto gathered = [&](Value table) {
    return y.builder().Emit(Op::kGather, t.type(), {table, in[1]}, axes);
  };
  const auto sum = [&](Value terms) {
    return y.builder().Emit(Op::kScatterAdd, y.type(), {terms, in[1]}, axes);
  };
  const Value chosen = Cast(Equal(in[0], gathered(y)), t.dtype());
  return sum(ZeroMul(chosen / gathered(sum(chosen)), t));
}

Value RuleTangent(const Instruction& instruction, const Duals& operands) {
  if (!AnyPresent(ValueSpan(operands.tangents).subspan(1))) return {};
  Builder& builder = operands.primals[0].builder();
  Values arguments(operands.primals.begin() + 1, operands.primals.end());
  for (size_t i = 1; i < operands.primals.size(); ++i) {
    const Value tangent = operands.tangents[i];
    arguments.push_back(tangent ? tangent : Full(builder, operands.primals[i].type(), 0));
  }
  return builder.Inline(*instruction.rule, arguments)[0];
}

// The tangent of y = instruction(operands), of which at least one has a tangent. The result may
// need broadcasting.
Value Tangent(const Instruction& instruction, const Duals& operands, Value y) {
  if (const FamilyRules* rules = FamilyRulesOf(instruction.op)) {
    return rules->tangent(instruction, operands, y);
  }
  Builder& builder = y.builder();
  const Values& in = operands.primals;
  const Values& t = operands.tangents;
  const auto apply = [&](ValueSpan arguments) { return builder.Replay(instruction, arguments); };
  switch (instruction.op) {
    case Op::kSign:
    case Op::kFloor:
    case Op::kRound:
    case Op::kBitCast:
      return {};
    case Op::kOverride:
      return RuleTangent(instruction, operands);
    case Op::kAdd:
      return AddTerms(t[0], t[1]);
    case Op::kSub:
      return t[0] && t[1] ? t[0] - t[1] : AddTerms(t[0], t[1] ? -t[1] : Value());
    case Op::kCast:
    case Op::kNeg:
    case Op::kSelect:
    case Op::kReshape:
    case Op::kBroadcast:
    case Op::kTranspose:
    case Op::kSlice:
    case Op::kUnslice:
    case Op::kConcat:
    case Op::kGather:
    case Op::kScatterAdd:
    case Op::kReduceSum: {
      // Linear in all their floating-point operands together.
      Values arguments = in;
      for (size_t i = 0; i < in.size(); ++i) {
        if (IsFloat(in[i].dtype())) arguments[i] = t[i] ? t[i] : Full(builder, in[i].type(), 0);
      }
      return apply(arguments);
    }
    case Op::kMatMul:
      return AddTerms(t[0] ? apply({t[0], in[1]}) : Value(), t[1] ? apply({in[0], t[1]}) : Value());
    case Op::kReduceMax:
    case Op::kReduceMin:
      return ExtremeTangent(instruction, in[0], y, t[0]);
    case Op::kScatterMax:
      return ScatterMaxTangent(instruction, in, y, t[0]);
    case Op::kSoftmax:
      return SoftmaxTangent(y, t[0]);
    case Op::kLogSoftmax:
      return t[0] - WeightedRowSum(Exp(y), t[0]);
    case Op::kCrossEntropy: {
      const Value slope = builder.Emit(Op::kCrossEntropySlope, in[0].type(), in);
      return Reshape(WeightedRowSum(slope, t[0]), y.shape());
    }
    case Op::kCrossEntropySlope:
      return SoftmaxTangent(Softmax(in[0], -1), t[0]);
    default:
      return ElementwiseTangent(instruction.op, operands, y);
  }
}

}  // namespace

Value AddTerms(Value a, Value b) {
  if (a && b) return a + b;
  return a ? a : b;
}

Duals Jvp(Builder& builder, const Program& program, const Duals& inputs) {
  Values primals;
  Values tangents;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.op == Op::kInput) {
      primals.push_back(inputs.primals[instruction.attributes[0]]);
      tangents.push_back(inputs.tangents[instruction.attributes[0]]);
      continue;
    }
    const Duals operands{Pick(primals, instruction.operands), Pick(tangents, instruction.operands)};
    const Value y = primals.emplace_back(builder.Replay(instruction, operands.primals));
    const bool varies = builder.ok() && IsFloat(y.dtype()) && AnyPresent(operands.tangents);
    const Value tangent = varies ? Tangent(instruction, operands, y) : Value();
    tangents.push_back(tangent ? BroadcastTo(tangent, y.shape()) : Value());
  }
  return {Pick(primals, program.outputs), Pick(tangents, program.outputs)};
}

Duals DualInputs(Builder& builder, const Program& program, const Positions& active_inputs) {
  Duals inputs;
  for (const ValueId input : program.inputs)
    inputs.primals.push_back(builder.Input(program[input].type));
  inputs.tangents.resize(inputs.primals.size());
  for (const int32_t active : active_inputs) {
    inputs.tangents[active] = builder.Input(inputs.primals[active].type());
  }
  return inputs;
}

absl::StatusOr<Transformed> JvpProgram(const Program& program, const Positions& active_inputs) {
  Builder builder;
  auto [outputs, tangents] = Jvp(builder, program, DualInputs(builder, program, active_inputs));
  Transformed result;
  for (int32_t i = 0; i < std::ssize(tangents); ++i) {
    if (!tangents[i]) continue;
    result.outputs.push_back(i);
    outputs.push_back(tangents[i]);
  }
  GW_ASSIGN_OR_RETURN(result.program, builder.Build(outputs));
  return result;
}

}  // namespace gradwire
