#include <algorithm>

#include "engine/autodiff/linearize.h"

namespace gradwire {
namespace {

// How a value depends on the linear inputs.
enum class Form : uint8_t { kZero, kFixed, kLinear, kOther };

// Of a sum, or anything else that passes each of these through in part.
Form OfAll(absl::Span<const Form> terms) {
  const auto has = [&](Form form) { return std::ranges::contains(terms, form); };
  if (has(Form::kOther) || (has(Form::kFixed) && has(Form::kLinear))) return Form::kOther;
  return std::ranges::max(terms);
}

Form OfProduct(Form a, Form b) {
  if (a == Form::kZero || b == Form::kZero) return Form::kZero;
  return a == Form::kLinear && b == Form::kLinear ? Form::kOther : std::max(a, b);
}

Form FormOf(const Instruction& instruction, absl::Span<const Form> in) {
  const auto given = [](Form other, Form form) {
    return other <= Form::kFixed ? form : Form::kOther;
  };
  switch (instruction.op) {
    case Op::kConstant: {
      const auto is_zero = [](char byte) { return byte == 0; };
      return std::ranges::all_of(instruction.constant.bytes(), is_zero) ? Form::kZero
                                                                        : Form::kFixed;
    }
    case Op::kMul:
    case Op::kZeroMul:
    case Op::kMatMul:
    case Op::kConv:
    case Op::kConvInputAdjoint:
    case Op::kConvWeightAdjoint:
      return OfProduct(in[0], in[1]);
    case Op::kDiv:
    case Op::kGather:
    case Op::kScatterAdd:
      return given(in[1], in[0]);
    case Op::kNormalizeTangent:
    case Op::kMaxPoolPick:
    case Op::kMaxPoolSpread:
      return given(in[0], in[1]);
    case Op::kSelect:
      return given(in[0], OfAll(in.subspan(1)));
    case Op::kCast:
      return IsFloat(instruction.type.dtype) ? in[0] : given(in[0], in[0]);
    case Op::kNeg:
    case Op::kAdd:
    case Op::kSub:
    case Op::kReshape:
    case Op::kBroadcast:
    case Op::kTranspose:
    case Op::kSlice:
    case Op::kUnslice:
    case Op::kConcat:
    case Op::kReduceSum:
      return OfAll(in);
    default:
      return given(std::ranges::max(in), Form::kFixed);
  }
}

}  // namespace

absl::Status CheckLinear(const Program& program, size_t first_linear) {
  std::vector<Form> forms;
  std::vector<const Instruction*> culprits;  // Where each value's form was settled.
  for (const Instruction& instruction : program.instructions) {
    const std::vector<Form> in = Pick(forms, instruction.operands);
    const auto inherited = std::ranges::find(in, Form::kOther);
    culprits.push_back(inherited == in.end()
                           ? &instruction
                           : culprits[instruction.operands[inherited - in.begin()]]);
    if (instruction.op == Op::kInput) {
      forms.push_back(instruction.attributes[0] < static_cast<int64_t>(first_linear)
                          ? Form::kFixed
                          : Form::kLinear);
    } else {
      forms.push_back(FormOf(instruction, in));
    }
  }
  for (const ValueId output : program.outputs) {
    if (!IsFloat(program[output].type.dtype) || forms[output] == Form::kZero ||
        forms[output] == Form::kLinear)
      continue;
    const Origin& origin = culprits[output]->origin;
    return InvalidArgument(origin != nullptr ? *origin : "a result", " is not linear in them");
  }
  return absl::OkStatus();
}

}  // namespace gradwire
