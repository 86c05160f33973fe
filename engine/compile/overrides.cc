#include "engine/compile/overrides.h"

#include <algorithm>

#include "engine/program/builder.h"
#include "engine/tensor/status.h"

namespace gradwire {

absl::StatusOr<ProgramPtr> DropOverrides(ProgramPtr program) {
  if (!std::ranges::contains(program->instructions, Op::kOverride, &Instruction::op))
    return program;
  Builder builder;
  Values values;
  for (const Instruction& instruction : program->instructions) {
    const Values operands = Pick(values, instruction.operands);
    values.push_back(instruction.op == Op::kInput      ? builder.Input(instruction.type)
                     : instruction.op == Op::kOverride ? operands[0]
                                                       : builder.Replay(instruction, operands));
  }
  GW_ASSIGN_OR_RETURN(program, builder.Build(Pick(values, program->outputs)));
  return DropOverrides(std::move(program));
}

}  // namespace gradwire
