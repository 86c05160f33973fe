#include "engine/compile/decisions.h"

#include <algorithm>

#include "engine/compile/fusion.h"

namespace gradwire {

namespace {

// What an instruction needs of its operands, given what is needed of it.
Exactness OfOperands(const Program& program, const Instruction& instruction, Exactness own) {
  const Op op = instruction.op;
  if (IsComparison(op) || op == Op::kSign || op == Op::kGeneralReluSlope) return Exactness::kTies;
  if (op == Op::kLeakyReluSlope) return std::max(own, Exactness::kZeros);
  const auto size = [&](int i) { return program[instruction.operands[i]].type.size(); };
  // The zeros of a difference are ties.
  const bool compares = op == Op::kSub && size(0) == size(1);
  return compares && own == Exactness::kZeros ? Exactness::kTies : own;
}

}  // namespace

std::vector<Exactness> FindExactness(const Program& program) {
  std::vector<bool> is_output(program.size());
  for (const ValueId output : program.outputs) is_output[StorageOf(program, output)] = true;
  std::vector<Exactness> needed(program.size(), Exactness::kNothing);
  for (ValueId id = program.size() - 1; id >= 0; --id) {
    const auto& operands = program[id].operands;
    const Op op = program[id].op;
    // A tape's forward program keeps what it pools, for the backward one to decide on.
    if (op == Op::kMaxPoolPick || op == Op::kMaxPoolSpread ||
        (op == Op::kMaxPool && is_output[StorageOf(program, operands[0])])) {
      needed[operands[0]] = Exactness::kTies;
    }
    const Exactness passed = OfOperands(program, program[id], needed[id]);
    for (const ValueId operand : operands) needed[operand] = std::max(needed[operand], passed);
  }
  return needed;
}

}  // namespace gradwire
