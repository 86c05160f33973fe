#include "engine/compile/scalar_work.h"

#include <algorithm>

namespace gradwire {

bool IsScalarWork(const Program& program, const Instruction& instruction, int64_t max_elements) {
  const int64_t max_operand = 4 * max_elements;
  if (instruction.type.size() > max_elements) return false;
  const auto operand = [&](size_t i) -> const Instruction& {
    return program[instruction.operands[i]];
  };
  const auto has_fixed_indices = [&](int64_t length) {
    return operand(1).op == Op::kConstant && instruction.attributes[1] == 0 &&
           std::ranges::all_of(operand(1).constant.ToDims(),
                               [&](int64_t i) { return i >= -length && i < length; });
  };
  switch (instruction.op) {
    case Op::kBroadcast:
    case Op::kTranspose:
    case Op::kSlice:
    case Op::kUnslice:
    case Op::kConcat:
      return true;
    case Op::kGather:
      return has_fixed_indices(operand(0).type.shape[instruction.attributes[0]]);
    case Op::kScatterAdd:
      return operand(0).type.size() <= max_operand &&
             has_fixed_indices(instruction.type.shape[instruction.attributes[0]]);
    case Op::kReduceSum:
    case Op::kReduceMax:
    case Op::kReduceMin:
    case Op::kMatMul:
      return operand(0).type.size() <= max_operand;
    default:
      return IsElementwise(instruction.op);
  }
}

}  // namespace gradwire
