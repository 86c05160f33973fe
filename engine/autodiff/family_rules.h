// The rules of a family of primitives that has a file of its own.
#pragma once

#include "engine/autodiff/jvp.h"

namespace gradwire {

struct FamilyRules {
  // The tangent of y = instruction(operands), of which at least one has a tangent.
  Value (*tangent)(const Instruction& instruction, const Duals& operands, Value y);
  // What the cotangent `ct` of an instruction that is linear in operand `index`, of type `type`,
  // sends to it. `in` holds the other operands.
  Value (*cotangent)(const Instruction& instruction, ValueSpan in, size_t index,
                     const TensorType& type, Value ct);
  // The instruction for `size` values at once, along a new first axis. The operands that have that
  // axis are marked in `batched`.
  Value (*batch)(const Instruction& instruction, ValueSpan in, absl::Span<const bool> batched,
                 int64_t size);
};

const FamilyRules& WindowRules();
const FamilyRules& LayerRules();

// Null for a basic primitive.
inline const FamilyRules* FamilyRulesOf(Op op) {
  if (FamilyOf(op) == Family::kBasic) return nullptr;
  return FamilyOf(op) == Family::kWindow ? &WindowRules() : &LayerRules();
}

}  // namespace gradwire
