#include "engine/compile/widen.h"

#include <algorithm>

#include "engine/program/ops.h"

namespace gradwire {
namespace {

bool IsHalf(const Instruction& instruction) { return instruction.type.dtype == DType::kFloat16; }

// These work on bits of any width, and cost less before a float16 operand is widened than after.
bool OnlyMovesData(Op op) {
  return op == Op::kReshape || op == Op::kTranspose || op == Op::kSlice || op == Op::kGather;
}

Value Widened(Value x) { return x.dtype() == DType::kFloat16 ? Cast(x, DType::kFloat32) : x; }

}  // namespace

absl::StatusOr<ProgramPtr> WidenFloat16(ProgramPtr program) {
  if (std::ranges::none_of(program->instructions, IsHalf)) return program;
  Builder builder;
  Values values;
  for (Instruction instruction : program->instructions) {
    Values operands = Pick(values, instruction.operands);
    if (instruction.op == Op::kInput) {
      values.push_back(builder.Input(instruction.type));
      continue;
    }
    if (OnlyMovesData(instruction.op)) {
      instruction.type.dtype = operands[0].dtype();
    } else if (instruction.op != Op::kCast && instruction.op != Op::kConstant) {
      std::ranges::transform(operands, operands.begin(), Widened);
      if (IsHalf(instruction)) instruction.type.dtype = DType::kFloat32;
    }
    values.push_back(builder.Replay(instruction, operands));
  }
  Values outputs;
  for (const ValueId output : program->outputs) {
    outputs.push_back(Cast(values[output], (*program)[output].type.dtype));
  }
  return builder.Build(outputs);
}

}  // namespace gradwire
