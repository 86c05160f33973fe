#include "engine/compile/constants.h"

#include <algorithm>

#include "engine/compile/overrides.h"
#include "engine/program/frontier.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

// For each instruction, whether it and all that it depends on are small and need no input.
template <typename Instructions>
std::vector<bool> FindFoldable(const Instructions& instructions) {
  constexpr int64_t kMaxBytes = 64 << 10;
  std::vector<bool> foldable;
  foldable.reserve(instructions.size());
  for (const Instruction& instruction : instructions) {
    foldable.push_back(
        instruction.op != Op::kInput && instruction.type.bytes() <= kMaxBytes &&
        std::ranges::all_of(instruction.operands, [&](ValueId id) { return foldable[id]; }));
  }
  return foldable;
}

bool HasFoldableWork(const Program& program) {
  const std::vector<bool> foldable = FindFoldable(program.instructions);
  for (ValueId id = 0; id < program.size(); ++id) {
    const Op op = program[id].op;
    if (foldable[id] && op != Op::kConstant && op != Op::kBroadcast) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<ProgramPtr> FoldConstants(
    ProgramPtr program, absl::FunctionRef<std::unique_ptr<const Plan>(const ProgramPtr&)> compile) {
  constexpr PlanCost kMaxCost = {.run_bytes = 1 << 20, .nanoseconds = 1e6};
  if (!HasFoldableWork(*program)) return program;
  Builder builder;
  Values inputs;
  for (const ValueId id : program->inputs) inputs.push_back(builder.Input((*program)[id].type));
  const Values outputs = builder.Inline(*program, inputs);
  const std::vector<bool> foldable = FindFoldable(builder.instructions());
  const Values folded = Frontier(outputs, [&](Value value) { return !foldable[value.id()]; });

  GW_ASSIGN_OR_RETURN(const ProgramPtr ahead, builder.Extract({}, folded));
  const std::unique_ptr<const Plan> plan = compile(ahead);
  std::vector<Tensor> constants(folded.size());
  if (plan->cost().run_bytes > kMaxCost.run_bytes ||
      plan->cost().nanoseconds > kMaxCost.nanoseconds ||
      !plan->Run({}, absl::MakeSpan(constants), {}).ok()) {
    return program;
  }
  Builder result;
  Values arguments;
  for (const Value input : inputs) arguments.push_back(result.Input(input.type()));
  for (const Tensor& constant : constants) arguments.push_back(result.Constant(constant));
  inputs.append_range(folded);
  GW_ASSIGN_OR_RETURN(const ProgramPtr rest, builder.Extract(inputs, outputs));
  GW_ASSIGN_OR_RETURN(program, result.Build(result.Inline(*rest, arguments)));
  return DropOverrides(std::move(program));
}

}  // namespace gradwire
