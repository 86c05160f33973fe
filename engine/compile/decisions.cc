#include "engine/compile/decisions.h"

#include "engine/compile/fusion.h"

namespace gradwire {

std::vector<bool> FindDecidingValues(const Program& program) {
  std::vector<bool> is_output(program.size());
  for (const ValueId output : program.outputs) is_output[StorageOf(program, output)] = true;
  std::vector<bool> deciding(program.size());
  for (ValueId id = program.size() - 1; id >= 0; --id) {
    const auto& operands = program[id].operands;
    const Op op = program[id].op;
    // A tape's forward program keeps what it pools, for the backward one to decide on.
    if (op == Op::kMaxPoolPick || op == Op::kMaxPoolSpread ||
        (op == Op::kMaxPool && is_output[StorageOf(program, operands[0])])) {
      deciding[operands[0]] = true;
    }
    if (deciding[id] || IsComparison(op) || op == Op::kSign || op == Op::kLeakyReluSlope ||
        op == Op::kGeneralReluSlope) {
      for (const ValueId operand : operands) deciding[operand] = true;
    }
  }
  return deciding;
}

}  // namespace gradwire
