#include "engine/compile/widen.h"

#include <algorithm>

#include "engine/program/ops.h"

namespace gradwire {
namespace {

bool GivesHalf(const Instruction& instruction) { return IsHalf(instruction.type.dtype); }

// These work on bits of any width, and cost less before a float16 operand is widened than after.
bool OnlyMovesData(Op op) {
  return op == Op::kReshape || op == Op::kTranspose || op == Op::kSlice || op == Op::kGather;
}

}  // namespace

absl::StatusOr<ProgramPtr> WidenFloat16(ProgramPtr program) {
  if (std::ranges::none_of(program->instructions, GivesHalf)) return program;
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
    } else if (instruction.op == Op::kBitCast) {
      operands[0] = Cast(operands[0], (*program)[instruction.operands[0]].type.dtype);
    } else if (instruction.op != Op::kCast && instruction.op != Op::kConstant) {
      for (Value& operand : operands) operand = Widened(operand);
      instruction.type.dtype = Widened(instruction.type.dtype);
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
