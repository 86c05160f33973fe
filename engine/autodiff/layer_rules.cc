// The rules of Normalize and NormalizeTangent.

#include "engine/autodiff/family_rules.h"
#include "engine/program/layer.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

Value NormalizeTangent(const Instruction& instruction, Value x, Value t) {
  return x.builder().Emit(Op::kNormalizeTangent, x.type(), {x, t}, instruction.attributes);
}

// How NormalizeTangent(x, t) changes with x.
Value SecondOrderTangent(const Instruction& instruction, const Duals& operands) {
  Builder& builder = operands.primals[0].builder();
  Builder scratch;
  const Values inputs = {scratch.Input(instruction.type), scratch.Input(instruction.type)};
  const absl::StatusOr<ProgramPtr> program = scratch.Build({DecomposeLayer(instruction, inputs)});
  if (!program.ok()) return builder.Fail(program.status());
  return Jvp(builder, **program, {operands.primals, {operands.tangents[0], Value()}}).tangents[0];
}

Value LayerTangent(const Instruction& instruction, const Duals& operands, Value /*y*/) {
  const Value x = operands.primals[0];
  const Values& t = operands.tangents;
  if (instruction.op == Op::kNormalize) return NormalizeTangent(instruction, x, t[0]);
  return AddTerms(t[0] ? SecondOrderTangent(instruction, operands) : Value(),
                  t[1] ? NormalizeTangent(instruction, x, t[1]) : Value());
}

Value LayerCotangent(const Instruction& instruction, ValueSpan in, size_t index,
                     const TensorType& /*type*/, Value ct) {
  if (index == 1) return NormalizeTangent(instruction, in[0], ct);
  return ct.builder().Fail(absl::InternalError("a normalisation is not linear"));
}

Value LayerBatch(const Instruction& instruction, ValueSpan in, absl::Span<const bool> /*batched*/,
                 int64_t size) {
  TensorType type = instruction.type;
  type.shape.insert(type.shape.begin(), size);
  Values operands;
  for (const Value operand : in) operands.push_back(BroadcastTo(operand, type.shape));
  return in[0].builder().Emit(instruction.op, std::move(type), operands, instruction.attributes);
}

}  // namespace

const FamilyRules& LayerRules() {
  static constexpr FamilyRules kRules{LayerTangent, LayerCotangent, LayerBatch};
  return kRules;
}

}  // namespace gradwire
