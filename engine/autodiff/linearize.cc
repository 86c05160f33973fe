#include "engine/autodiff/linearize.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "engine/autodiff/jvp.h"
#include "engine/program/frontier.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

// For a program of a few scalars at a time, computing it again costs less than keeping each one.
bool IsCheaperToRepeat(const Program& program) {
  constexpr int64_t kMaxElements = 8;
  const auto is_small = [](const Instruction& instruction) {
    return instruction.op == Op::kInput || instruction.op == Op::kConstant ||
           instruction.op == Op::kConcat || instruction.type.size() <= kMaxElements;
  };
  const auto reads_small = [&](const Instruction& instruction) {
    return instruction.op == Op::kGather || instruction.op == Op::kSlice ||
           std::ranges::all_of(instruction.operands,
                               [&](ValueId id) { return program[id].type.size() <= kMaxElements; });
  };
  return std::ranges::all_of(program.instructions, is_small) &&
         std::ranges::all_of(program.instructions, reads_small);
}

}  // namespace

absl::StatusOr<Linearization> Linearize(const Program& program, const Positions& active_inputs) {
  Builder builder;
  const Duals inputs = DualInputs(builder, program, active_inputs);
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
  visible.append_range(outputs.primals);
  absl::flat_hash_map<ValueId, int32_t> positions;
  for (int32_t i = 0; i < std::ssize(visible); ++i) positions.try_emplace(visible[i].id(), i);
  const bool repeat = IsCheaperToRepeat(program);
  Values linear_inputs = Frontier(output_tangents, [&](Value value) {
    return is_tangent[value.id()] || value.op() == Op::kReshape ||
           (repeat && value.op() != Op::kInput);
  });
  for (const Value residual : linear_inputs) {
    const auto [entry, added] = positions.try_emplace(residual.id(), std::ssize(visible));
    if (added) visible.push_back(residual);
    result.saved.push_back(entry->second);
  }
  for (const int32_t active : active_inputs) linear_inputs.push_back(inputs.tangents[active]);

  const ValueSpan forward_outputs = ValueSpan(visible).subspan(inputs.primals.size());
  GW_ASSIGN_OR_RETURN(result.forward, builder.Extract(inputs.primals, forward_outputs));
  GW_ASSIGN_OR_RETURN(result.linear, builder.Extract(linear_inputs, output_tangents));
  result.bytes = result.forward->Footprint() + result.linear->Footprint();
  return result;
}

Values Vjp(Builder& builder, const Program& program, ValueSpan inputs,
           const Positions& active_inputs, ValueSpan cotangents) {
  Values gradients;
  for (const int32_t input : active_inputs)
    gradients.push_back(Full(builder, inputs[input].type(), 0));
  const auto add = [&]() -> absl::Status {
    GW_ASSIGN_OR_RETURN(const Linearization linearization, Linearize(program, active_inputs));
    Values visible(inputs.begin(), inputs.end());
    for (const Value result : builder.Inline(*linearization.forward, inputs))
      visible.push_back(result);
    Values arguments = Pick(visible, linearization.saved);
    Positions given;
    for (int32_t i = 0; i < std::ssize(linearization.active_outputs); ++i) {
      if (const Value cotangent = cotangents[linearization.active_outputs[i]]) {
        given.push_back(i);
        arguments.push_back(cotangent);
      }
    }
    GW_ASSIGN_OR_RETURN(const Transposition transposition, TransposeLinear(linearization, given));
    const Values terms = builder.Inline(transposition.routine, arguments);
    GW_RETURN_IF_ERROR(builder.status());
    auto next = terms.begin();
    for (const auto [input, axis] : transposition.reached) {
      const Value term = *next++;
      gradients[input] = axis == Transposition::kDense
                             ? term
                             : ScatterAdd(term, *next++, axis, gradients[input].shape()[axis]);
    }
    return absl::OkStatus();
  };
  builder.Fail(add());
  return gradients;
}

}  // namespace gradwire
