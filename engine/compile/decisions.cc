#include "engine/compile/decisions.h"

#include <algorithm>

#include "engine/compile/fusion.h"

namespace gradwire {

namespace {

std::vector<bool> FindConvolved(const Program& program) {
  std::vector<bool> convolved;
  convolved.reserve(program.size());
  for (const Instruction& instruction : program.instructions) {
    convolved.push_back(
        FamilyOf(instruction.op) == Family::kWindow ||
        std::ranges::any_of(instruction.operands, [&](ValueId id) { return convolved[id]; }));
  }
  return convolved;
}

// Whether it can make zeros of ties, as subtracting an image's mean does of a flat one. A gate's
// product and a skip connection's sum do not.
bool SetsPixelsAgainstEachOther(const Program& program, const Instruction& instruction,
                                const std::vector<bool>& convolved) {
  const Op op = instruction.op;
  if (op == Op::kNormalize || op == Op::kSoftmax || op == Op::kLogSoftmax) return true;
  if (!IsElementwise(op) || op == Op::kMul || instruction.operands.size() < 2) return false;
  const auto size = [&](int i) { return program[instruction.operands[i]].type.size(); };
  if (size(0) == size(1) && (op == Op::kAdd || op == Op::kSub)) return op == Op::kSub;
  return std::ranges::count_if(instruction.operands, [&](ValueId id) { return convolved[id]; }) > 1;
}

// What an instruction needs of its operands by itself.
Exactness NeededBy(Op op) {
  if (IsComparison(op) || op == Op::kSign || op == Op::kGeneralReluSlope) return Exactness::kTies;
  return op == Op::kLeakyReluSlope ? Exactness::kZeros : Exactness::kNothing;
}

}  // namespace

std::vector<Exactness> FindExactness(const Program& program) {
  std::vector<bool> is_output(program.size());
  for (const ValueId output : program.outputs) is_output[StorageOf(program, output)] = true;
  const std::vector<bool> convolved = FindConvolved(program);
  std::vector<Exactness> needed(program.size(), Exactness::kNothing);
  for (ValueId id = program.size() - 1; id >= 0; --id) {
    const auto& operands = program[id].operands;
    const Op op = program[id].op;
    // A tape's forward program keeps what it pools, for the backward one to decide on.
    if (op == Op::kMaxPoolPick || op == Op::kMaxPoolSpread ||
        (op == Op::kMaxPool && is_output[StorageOf(program, operands[0])])) {
      needed[operands[0]] = Exactness::kTies;
    }
    Exactness passed = std::max(needed[id], NeededBy(op));
    if (passed == Exactness::kZeros &&
        SetsPixelsAgainstEachOther(program, program[id], convolved)) {
      passed = Exactness::kTies;
    }
    for (const ValueId operand : operands) needed[operand] = std::max(needed[operand], passed);
  }
  return needed;
}

}  // namespace gradwire
