#include "engine/compile/layout.h"

#include <algorithm>
#include <numeric>

#include "engine/program/ops.h"

namespace gradwire {
namespace {

bool MakesImage(const Instruction& instruction) {
  return FamilyOf(instruction.op) == Family::kWindow && instruction.op != Op::kConvWeightAdjoint;
}

bool IsReduction(Op op) {
  return op == Op::kReduceSum || op == Op::kReduceMax || op == Op::kReduceMin;
}

// How many operands, from the first, have the axes of the result and can have them in any order.
size_t ReorderableOperands(const Program& program, const Instruction& instruction) {
  switch (instruction.op) {
    case Op::kConcat:
      return instruction.operands.size();
    case Op::kSlice:
    case Op::kUnslice:
    case Op::kArgMax:
      return 1;
    case Op::kGather:
    case Op::kScatterAdd:
      return program[instruction.operands[1]].type.rank() == 1 && instruction.attributes[1] == 0;
    default:
      return IsElementwise(instruction.op) || IsReduction(instruction.op)
                 ? instruction.operands.size()
                 : 0;
  }
}

// `x` with more axes in front, and any transposition still outermost, where it can cancel.
Value WithRank(Value x, int rank) {
  const int added = rank - x.rank();
  if (x.op() != Op::kTranspose) {
    Dims shape = x.shape();
    shape.insert(shape.begin(), added, 1);
    return Reshape(x, shape);
  }
  Dims order(added);
  std::ranges::iota(order, 0);
  for (const int64_t axis : x.instruction().attributes) order.push_back(axis + added);
  return Transpose(WithRank(x.operand(0), rank), order);
}

// A layout in which axis i of a value is stored as axis order[i].
class Layout {
 public:
  explicit Layout(const Dims& order) : order_(order), inverse_(order.size()) {
    for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse_[order[axis]] = axis;
  }

  // Computes the instruction in this layout, and transposes its result.
  Value Apply(Instruction instruction, Values operands, size_t reorderable) const {
    for (size_t i = 0; i < reorderable; ++i) operands[i] = Stored(operands[i]);
    Builder& builder = operands[0].builder();
    builder.set_origin(instruction.origin);
    if (IsReduction(instruction.op)) {
      const DimSpan axes =
          DimSpan(order_).subspan(instruction.attributes[0], instruction.attributes[1]);
      return Transpose(Reduce(instruction.op, operands[0], axes), order_);
    }
    instruction.type.shape = Stored(instruction.type.shape);
    if (!IsElementwise(instruction.op)) {
      instruction.attributes[0] = order_[instruction.attributes[0]];
    }
    return Transpose(builder.Replay(instruction, operands), order_);
  }

 private:
  Dims Stored(const Dims& shape) const {
    Dims stored;
    for (const int64_t axis : inverse_) stored.push_back(shape[axis]);
    return stored;
  }

  Value Stored(Value x) const {
    const int rank = static_cast<int>(order_.size());
    if (x.rank() == 0) return x;
    if (x.op() == Op::kBroadcast && x.rank() == rank) {
      return BroadcastTo(Stored(x.operand(0)), Stored(x.shape()));
    }
    return Transpose(WithRank(x, rank), inverse_);
  }

  Dims order_;
  Dims inverse_;
};

}  // namespace

absl::StatusOr<ProgramPtr> SinkImageTransposes(ProgramPtr program) {
  if (std::ranges::none_of(program->instructions, MakesImage)) return program;
  Builder builder;
  Values values;
  std::vector<bool> is_image;  // From a window, through nothing that needs one layout.
  for (const Instruction& instruction : program->instructions) {
    const Values operands = Pick(values, instruction.operands);
    const size_t reorderable = ReorderableOperands(*program, instruction);
    bool image = MakesImage(instruction) ||
                 (instruction.op == Op::kTranspose && is_image[instruction.operands[0]]);
    Value leader;  // The largest transposed image among the operands.
    for (size_t i = 0; i < reorderable; ++i) {
      if (!is_image[instruction.operands[i]]) continue;
      image = true;
      const Value x = operands[i];
      if (x.op() == Op::kTranspose && x.rank() == instruction.type.rank() &&
          (!leader || x.size() > leader.size())) {
        leader = x;
      }
    }
    is_image.push_back(image);
    if (instruction.op == Op::kInput) {
      values.push_back(builder.Input(instruction.type));
    } else if (leader) {
      const Layout layout(leader.instruction().attributes);
      values.push_back(layout.Apply(instruction, operands, reorderable));
    } else {
      values.push_back(builder.Replay(instruction, operands));
    }
  }
  return builder.Build(Pick(values, program->outputs));
}

}  // namespace gradwire
