#include "engine/autodiff/batch.h"

#include <algorithm>
#include <numeric>

#include "engine/autodiff/family_rules.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

// A value is batched if it has one axis more than in the original program.
class Batcher {
 public:
  Batcher(const Program& program, int64_t size) : program_(program), size_(size) {}

  absl::StatusOr<Transformed> Run(const Positions& batched, bool batch_every_output) {
    std::vector<bool> is_batched(program_.inputs.size());
    for (const int32_t input : batched) is_batched[input] = true;
    for (const Instruction& instruction : program_.instructions) {
      if (instruction.op == Op::kInput) {
        values_.push_back(builder_.Input(
            is_batched[instruction.attributes[0]] ? Grown(instruction.type) : instruction.type));
      } else if (std::ranges::any_of(instruction.operands,
                                     [&](ValueId id) { return IsBatched(id); })) {
        builder_.set_origin(instruction.origin);
        values_.push_back(Rule(instruction));
      } else {
        values_.push_back(builder_.Replay(instruction, Pick(values_, instruction.operands)));
      }
      GW_RETURN_IF_ERROR(builder_.status());
    }
    Transformed result;
    Values outputs;
    for (const ValueId id : program_.outputs) {
      if (IsBatched(id)) result.outputs.push_back(static_cast<int32_t>(outputs.size()));
      outputs.push_back(batch_every_output ? Whole(id) : values_[id]);
    }
    GW_ASSIGN_OR_RETURN(result.program, builder_.Build(outputs));
    return result;
  }

 private:
  bool IsBatched(ValueId id) const { return values_[id].rank() != program_[id].type.rank(); }

  TensorType Grown(TensorType type) const {
    type.shape.insert(type.shape.begin(), size_);
    return type;
  }

  // Batched, by repeating it if need be.
  Value Whole(ValueId id) const { return BroadcastTo(values_[id], Grown(program_[id].type).shape); }

  // With its batch axis, if it has one, where broadcasting against `rank` other axes expects it.
  Value Aligned(ValueId id, int rank) const {
    if (!IsBatched(id)) return values_[id];
    Dims shape = values_[id].shape();
    shape.insert(shape.begin() + 1, rank - program_[id].type.rank(), 1);
    return Reshape(values_[id], shape);
  }

  // For a primitive that takes batched operands alone, and so only has its axes one further on.
  static Dims WithAxesMoved(Op op, Dims attributes) {
    if (op == Op::kTranspose || op == Op::kGather || op == Op::kScatterAdd) {
      for (int64_t& axis : attributes) ++axis;
      if (op == Op::kTranspose) attributes.insert(attributes.begin(), 0);
    } else if (!attributes.empty()) {
      ++attributes[0];
    }
    return attributes;
  }

  Value Rule(const Instruction& instruction) {
    const Op op = instruction.op;
    const TensorType type = Grown(instruction.type);
    const Dims& attributes = instruction.attributes;
    const auto& ids = instruction.operands;
    if (const FamilyRules* rules = FamilyRulesOf(op)) {
      absl::InlinedVector<bool, 4> batched;
      for (const ValueId id : ids) batched.push_back(IsBatched(id));
      return rules->batch(instruction, Pick(values_, ids), batched, size_);
    }
    Values operands;
    if (IsElementwise(op) || op == Op::kBroadcast || op == Op::kMatMul) {
      for (const ValueId id : ids) operands.push_back(Aligned(id, instruction.type.rank()));
      return op == Op::kMatMul
                 ? MatMul(operands[0], operands[1], attributes[0] != 0, attributes[1] != 0)
                 : builder_.Emit(op, type, operands);
    }
    if ((op == Op::kGather || op == Op::kScatterAdd) && attributes[1] == 0) {
      if (!IsBatched(ids[1]))
        return builder_.Emit(op, type, Pick(values_, ids), {attributes[0] + 1, 0});
      if (op == Op::kGather && !IsBatched(ids[0]))
        return GatherFromOneTable(ids[0], ids[1], attributes[0]);
    }
    for (const ValueId id : ids) operands.push_back(Whole(id));
    if (op == Op::kOverride) return BatchedOverride(instruction.rule, operands);
    return builder_.Emit(op, type, operands, WithAxesMoved(op, attributes));
  }

  // The batch axis of the indices lands at `axis`, and moves to the front.
  Value GatherFromOneTable(ValueId table, ValueId indices, int64_t axis) const {
    const Value gathered = Gather(values_[table], values_[indices], axis);
    if (!builder_.ok()) return gathered;
    Dims order = AllAxes(gathered);
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
    return Transpose(gathered, order);
  }

  Value BatchedOverride(const ProgramPtr& rule, ValueSpan operands) {
    if (rule == nullptr) return builder_.Override(operands, nullptr);
    Positions all(rule->inputs.size());
    std::ranges::iota(all, 0);
    const absl::StatusOr<Transformed> batched = Batcher(*rule, size_).Run(all, true);
    return batched.ok() ? builder_.Override(operands, batched->program)
                        : builder_.Fail(batched.status());
  }

  const Program& program_;
  int64_t size_;
  Builder builder_;
  Values values_;
};

}  // namespace

absl::StatusOr<Transformed> Batch(const Program& program, const Positions& batched, int64_t size) {
  return Batcher(program, size).Run(batched, false);
}

}  // namespace gradwire
