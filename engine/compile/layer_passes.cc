#include "engine/compile/layer_passes.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "engine/compile/attention.h"
#include "engine/compile/fusion.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

// The input or constant that a product's second operand is only a widened copy of. The product
// widens it as it packs it, which for a weight is once.
std::optional<ValueId> HalfWeightOf(const Program& program, const Instruction& product) {
  constexpr int64_t kMinElements = 1024;
  if (product.op != Op::kMatMul || product.type.dtype != DType::kFloat32) return std::nullopt;
  const Instruction& b = program[StorageOf(program, product.operands[1])];
  if (b.op != Op::kCast || b.type.size() < kMinElements) return std::nullopt;
  const ValueId id = StorageOf(program, b.operands[0]);
  const bool is_given = program[id].op == Op::kInput || program[id].op == Op::kConstant;
  return is_given && IsHalf(program[id].type.dtype) ? std::optional(id) : std::nullopt;
}

}  // namespace

absl::StatusOr<ProgramPtr> FuseLayers(ProgramPtr program) {
  if (std::ranges::none_of(program->instructions, [&](const Instruction& instruction) {
        return instruction.op == Op::kSoftmax || HalfWeightOf(*program, instruction);
      })) {
    return program;
  }
  std::vector<int> readers(program->size());
  for (const ValueId output : program->outputs) ++readers[output];
  for (const Instruction& instruction : program->instructions) {
    for (const ValueId operand : instruction.operands) ++readers[operand];
  }
  Builder builder;
  Values values;
  absl::flat_hash_map<ValueId, int> new_readers;
  for (const Instruction& instruction : program->instructions) {
    Values operands = Pick(values, instruction.operands);
    if (const std::optional<ValueId> weight = HalfWeightOf(*program, instruction)) {
      operands[1] = Reshape(values[*weight], operands[1].shape());
    }
    Value value = instruction.op == Op::kInput ? builder.Input(instruction.type)
                                               : builder.Replay(instruction, operands);
    const Value fused = MatchAttention(value, [&](Value x) { return new_readers[x.id()]; });
    if (fused) value = fused;
    new_readers[value.id()] += readers[values.size()];
    values.push_back(value);
  }
  return builder.Build(Pick(values, program->outputs));
}

bool LayerTakesEpilogue(const Program& program, const Instruction& anchor) {
  constexpr int64_t kMaxRow = 16 << 10;  // A whole one waits in scratch memory.
  constexpr int64_t kMinTable = 16 << 10;
  constexpr int64_t kElementsPerSort = 128;  // As long to write as an index takes to sort.
  const TensorType& type = anchor.type;
  const bool is_embedding =
      anchor.op == Op::kScatterAdd && anchor.attributes[0] == 0 && type.rank() == 2 &&
      IsFloat(type.dtype) && type.size() >= kMinTable &&
      type.size() >= kElementsPerSort * program[anchor.operands[1]].type.size();
  return (is_embedding || anchor.op == Op::kNormalize || anchor.op == Op::kNormalizeTangent) &&
         type.shape.back() <= kMaxRow;
}

}  // namespace gradwire
