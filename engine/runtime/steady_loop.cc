#include "engine/runtime/steady_loop.h"

#include <algorithm>

#include "engine/program/frontier.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

// For each value, whether it depends on any of `roots`.
std::vector<bool> Dependents(const Builder& builder, ValueSpan roots) {
  std::vector<bool> depends(builder.instructions().size());
  for (const Value root : roots) depends[root.id()] = true;
  for (size_t id = 0; id < depends.size(); ++id) {
    for (const ValueId operand : builder.instructions()[id].operands) {
      if (depends[operand]) depends[id] = true;
    }
  }
  return depends;
}

}  // namespace

absl::StatusOr<SteadyLoop> MakeSteadyLoop(const Routine& trip, int32_t carried) {
  Builder builder;
  Values arguments;
  for (const ValueId input : trip.program->inputs) {
    arguments.push_back(builder.Input((*trip.program)[input].type));
  }
  const Values results = builder.Inline(trip, arguments);

  SteadyLoop loop{.body = {.ends = LoopBody::Ends::kAnywhere}};
  Values inputs;
  Values outputs;
  const auto carry = [&](Value from, Value to) {
    inputs.push_back(from);
    outputs.push_back(to);
    return loop.body.carried++;
  };
  if (results[0].uniform() != 1) {
    loop.body.ends = LoopBody::Ends::kWhenFalse;
    carry(builder.Scalar(DType::kBool, 1), Reshape(results[0], {}));
  }
  const Value number = arguments[0];
  const std::vector<bool> counts = Dependents(builder, {number});
  if (std::ranges::any_of(results, [&](Value result) { return counts[result.id()]; })) {
    carry(number, number + 1.0);
  }
  for (int32_t i = 1; i <= carried; ++i) {
    loop.carried.push_back(results[i] == arguments[i] ? SteadyLoop::kUnchanged
                                                      : carry(arguments[i], results[i]));
  }
  for (const Value row : ValueSpan(results).subspan(1 + carried)) {
    outputs.push_back(Reshape(row, RowType(row.type()).shape));
  }
  GW_RETURN_IF_ERROR(builder.status());

  const bool conditional = loop.body.ends == LoopBody::Ends::kWhenFalse;
  const std::vector<bool> varies = Dependents(builder, ValueSpan(inputs).subspan(conditional));
  const Values fixed = Frontier(outputs, [&](Value value) { return varies[value.id()]; });
  inputs.append_range(fixed);
  GW_ASSIGN_OR_RETURN(loop.start, builder.BuildRoutine(inputs));
  // No trip reads the condition that let it start.
  if (conditional) inputs[0] = builder.Input(inputs[0].type());
  GW_ASSIGN_OR_RETURN(loop.body.program, builder.Extract(inputs, outputs));
  return loop;
}

}  // namespace gradwire
