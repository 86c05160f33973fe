#include "engine/autodiff/linearize.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "engine/autodiff/jvp.h"
#include "engine/program/frontier.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

// Whether it works on a few scalars at a time, each of which would cost more to keep in a tensor of
// its own than to compute.
bool IsOfScalars(const Program& program) {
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

// Joins the residuals that `is_packed` into one vector for each dtype. Returns those that are left
// and then the vectors, and makes `linear` take those in their place.
absl::StatusOr<Values> Pack(ValueSpan residuals, absl::FunctionRef<bool(Value)> is_packed,
                            ProgramPtr& linear) {
  Builder builder;
  Values kept;
  Values arguments(linear->inputs.size());
  std::map<DType, Positions> packs;
  for (int32_t i = 0; i < std::ssize(residuals); ++i) {
    if (is_packed(residuals[i])) {
      packs[residuals[i].dtype()].push_back(i);
    } else {
      arguments[i] = builder.Input(kept.emplace_back(residuals[i]).type());
    }
  }
  for (const Positions& members : packs | std::views::values) {
    Values parts;
    for (const int32_t i : members) parts.push_back(Reshape(residuals[i], {residuals[i].size()}));
    const Value pack = builder.Input(kept.emplace_back(Concat(parts, 0)).type());
    for (int64_t offset = 0; const int32_t i : members) {
      arguments[i] = Reshape(Slice(pack, 0, offset, residuals[i].size()), residuals[i].shape());
      offset += residuals[i].size();
    }
  }
  for (size_t i = residuals.size(); i < arguments.size(); ++i) {
    arguments[i] = builder.Input((*linear)[linear->inputs[i]].type);
  }
  GW_ASSIGN_OR_RETURN(linear, builder.Build(builder.Inline(*linear, arguments)));
  return kept;
}

}  // namespace

absl::StatusOr<Linearization> Linearize(const Program& program, const Positions& active_inputs,
                                        std::optional<int32_t> carried) {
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

  const bool of_scalars = IsOfScalars(program);
  Values residuals = Frontier(output_tangents, [&](Value value) {
    return is_tangent[value.id()] || value.op() == Op::kReshape ||
           (of_scalars && !carried && value.op() != Op::kInput);
  });
  Values linear_inputs = residuals;
  for (const int32_t active : active_inputs) linear_inputs.push_back(inputs.tangents[active]);
  GW_ASSIGN_OR_RETURN(result.linear, builder.Extract(linear_inputs, output_tangents));
  if (of_scalars && carried) {
    const auto lasts_a_trip = [&](Value value) {
      return !std::ranges::contains(ValueSpan(inputs.primals).subspan(*carried), value);
    };
    GW_ASSIGN_OR_RETURN(residuals, Pack(residuals, lasts_a_trip, result.linear));
  }

  // The inputs and outputs of `forward`, which gains an output for each other residual.
  Values visible = inputs.primals;
  visible.append_range(outputs.primals);
  absl::flat_hash_map<ValueId, int32_t> positions;
  for (int32_t i = 0; i < std::ssize(visible); ++i) positions.try_emplace(visible[i].id(), i);
  for (const Value residual : residuals) {
    const auto [entry, added] = positions.try_emplace(residual.id(), std::ssize(visible));
    if (added) visible.push_back(residual);
    result.saved.push_back(entry->second);
  }
  const ValueSpan forward_outputs = ValueSpan(visible).subspan(inputs.primals.size());
  GW_ASSIGN_OR_RETURN(result.forward, builder.Extract(inputs.primals, forward_outputs));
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
