#include "engine/autodiff/linearize.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "engine/autodiff/jvp.h"

namespace gradwire {
namespace {

// The values that do not depend on tangents but feed ones that do, in order. A constant is left
// out, and a broadcast gives way to its source, as both are cheaper to repeat than to keep.
Values FindResiduals(Builder& builder, const std::vector<bool>& is_tangent, ValueSpan outputs) {
  std::vector<bool> needed(is_tangent.size());
  for (const Value output : outputs) needed[output.id()] = true;
  Values residuals;
  for (auto id = static_cast<ValueId>(needed.size()); id-- > 0;) {
    if (!needed[id]) continue;
    const Value value(&builder, id);
    if (is_tangent[id] || value.op() == Op::kBroadcast) {
      for (const ValueId operand : value.instruction().operands) needed[operand] = true;
    } else if (value.op() != Op::kConstant) {
      residuals.push_back(value);
    }
  }
  std::ranges::reverse(residuals);
  return residuals;
}

}  // namespace

absl::StatusOr<Linearization> Linearize(const Program& program, const Positions& active_inputs) {
  Builder builder;
  Duals inputs;
  for (const ValueId input : program.inputs) {
    inputs.primals.push_back(builder.Input(program[input].type));
  }
  inputs.tangents.resize(inputs.primals.size());
  for (const int32_t active : active_inputs) {
    inputs.tangents[active] = builder.Input(inputs.primals[active].type());
  }
  const Duals outputs = Jvp(builder, program, inputs);
  GW_RETURN_IF_ERROR(builder.status());

  Linearization result;
  const std::vector<bool> is_tangent =
      DependsOnInputs(builder.instructions(), program.inputs.size());
  Values output_tangents;
  for (int32_t output = 0; output < std::ssize(outputs.tangents); ++output) {
    const Value tangent = outputs.tangents[output];
    if (!tangent || !is_tangent[tangent.id()]) continue;
    result.active_outputs.push_back(output);
    output_tangents.push_back(tangent);
  }

  // The inputs and outputs of `forward`, which gains an output for each other residual.
  Values visible = inputs.primals;
  visible.insert(visible.end(), outputs.primals.begin(), outputs.primals.end());
  absl::flat_hash_map<ValueId, int32_t> positions;
  for (int32_t i = 0; i < std::ssize(visible); ++i) positions.try_emplace(visible[i].id(), i);
  Values linear_inputs = FindResiduals(builder, is_tangent, output_tangents);
  for (const Value residual : linear_inputs) {
    const auto [entry, added] = positions.try_emplace(residual.id(), std::ssize(visible));
    if (added) visible.push_back(residual);
    result.saved.push_back(entry->second);
  }
  for (const int32_t active : active_inputs) linear_inputs.push_back(inputs.tangents[active]);

  const ValueSpan forward_outputs = ValueSpan(visible).subspan(inputs.primals.size());
  GW_ASSIGN_OR_RETURN(result.forward, builder.Extract(inputs.primals, forward_outputs));
  GW_ASSIGN_OR_RETURN(result.linear, builder.Extract(linear_inputs, output_tangents));
  return result;
}

}  // namespace gradwire
