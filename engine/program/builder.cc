#include "engine/program/builder.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "engine/program/simplify.h"

namespace gradwire {
namespace {

constexpr ValueId kPlaceholder = 0;
// Each order of a derivative can double a program.
constexpr size_t kMaxInstructions = 2'000'000;

// What makes two instructions the same. Small constants compare by content, large ones by address.
auto Identity(const Instruction& instruction) {
  constexpr int64_t kMaxComparedBytes = 256;
  const bool small = instruction.constant && instruction.type.bytes() <= kMaxComparedBytes;
  return std::tuple(instruction.op, instruction.type.dtype, DimSpan(instruction.type.shape),
                    absl::MakeConstSpan(instruction.operands), DimSpan(instruction.attributes),
                    small ? instruction.constant.bytes() : absl::string_view(),
                    small ? nullptr : instruction.constant.data(), instruction.rule.get());
}

}  // namespace

class Builder::Index : public absl::flat_hash_map<decltype(Identity(Instruction())), ValueId> {};

std::optional<double> Value::uniform() const {
  if (op() == Op::kBroadcast) return operand(0).uniform();
  if (op() != Op::kConstant || size() != 1) return std::nullopt;
  return instruction().constant.DoubleAt(0);
}

Builder::Builder() : index_(std::make_unique<Index>()) { Scalar(DType::kFloat32, 0); }
Builder::~Builder() = default;

Value Builder::Intern(Instruction instruction) {
  if (instructions_.size() == kMaxInstructions) {
    Fail(absl::ResourceExhaustedError(
        absl::StrCat("the program is past the limit of ", kMaxInstructions, " operations")));
  }
  if (!ok()) return {this, kPlaceholder};
  instruction.origin = origin_;
  // The key views the stored instruction, which a deque never moves.
  const auto [entry, added] =
      index_->try_emplace(Identity(instructions_.emplace_back(std::move(instruction))),
                          static_cast<ValueId>(index_->size()));
  if (!added) instructions_.pop_back();
  return {this, entry->second};
}

Value Builder::Input(TensorType type) {
  return inputs_.emplace_back(
      Intern({.op = Op::kInput, .type = std::move(type), .attributes = {std::ssize(inputs_)}}));
}

Value Builder::Constant(Tensor tensor) {
  TensorType type = tensor.type();
  return Intern({.op = Op::kConstant, .type = std::move(type), .constant = std::move(tensor)});
}

Value Builder::Emit(Op op, TensorType type, ValueSpan operands, Dims attributes) {
  if (absl::Status status = CheckShape(type.shape); !status.ok()) Fail(std::move(status));
  if (!ok()) return {this, kPlaceholder};
  if (const Value simpler = Simplify(op, type, operands, attributes)) return simpler;
  Instruction instruction{.op = op, .type = std::move(type), .attributes = std::move(attributes)};
  for (const Value operand : operands) instruction.operands.push_back(operand.id());
  return Intern(std::move(instruction));
}

Value Builder::Override(ValueSpan operands, ProgramPtr rule) {
  if (!IsFloat(operands[0].dtype()) || operands[0].size() == 0) return operands[0];
  Instruction instruction{.op = Op::kOverride, .type = operands[0].type(), .rule = std::move(rule)};
  for (const Value operand : operands) instruction.operands.push_back(operand.id());
  return Intern(std::move(instruction));
}

Value Builder::Replay(const Instruction& instruction, ValueSpan operands) {
  set_origin(instruction.origin);
  if (instruction.op == Op::kConstant) return Constant(instruction.constant);
  if (instruction.op == Op::kOverride) return Override(operands, instruction.rule);
  return Emit(instruction.op, instruction.type, operands, instruction.attributes);
}

Values Builder::Inline(const Program& program, ValueSpan arguments) {
  Values values;
  values.reserve(program.size());
  for (const Instruction& instruction : program.instructions) {
    values.push_back(instruction.op == Op::kInput
                         ? arguments[instruction.attributes[0]]
                         : Replay(instruction, Pick(values, instruction.operands)));
  }
  return Pick(values, program.outputs);
}

Values Builder::Inline(const Routine& routine, ValueSpan arguments) {
  Values visible(arguments.begin(), arguments.end());
  for (const Value output : Inline(*routine.program, arguments)) visible.push_back(output);
  return Pick(visible, routine.results);
}

Value Builder::Fail(absl::Status status) {
  status_.Update(std::move(status));
  return {this, kPlaceholder};
}

absl::StatusOr<ProgramPtr> Builder::Build(ValueSpan outputs) const {
  return Extract(inputs_, outputs);
}

absl::StatusOr<Routine> Builder::BuildRoutine(ValueSpan results) const {
  absl::flat_hash_map<ValueId, int32_t> positions;
  for (const Value input : inputs_) positions.try_emplace(input.id(), positions.size());
  Routine routine;
  Values outputs;
  for (const Value result : results) {
    const auto [entry, added] = positions.try_emplace(result.id(), positions.size());
    if (added) outputs.push_back(result);
    routine.results.push_back(entry->second);
  }
  GW_ASSIGN_OR_RETURN(routine.program, Build(outputs));
  return routine;
}

absl::StatusOr<ProgramPtr> Builder::Extract(ValueSpan inputs, ValueSpan outputs) const {
  GW_RETURN_IF_ERROR(status_);
  auto program = std::make_shared<Program>();
  program->id = NewUniqueId();
  absl::flat_hash_map<ValueId, ValueId> renamed;
  for (const Value input : inputs) {
    const ValueId id = program->size();
    renamed[input.id()] = id;
    program->inputs.push_back(id);
    program->instructions.push_back({.op = Op::kInput, .type = input.type(), .attributes = {id}});
  }

  // Visits only what the outputs need, so that extracting a small piece of a large program is
  // cheap.
  std::vector<ValueId> needed;
  const auto need = [&](ValueId id) {
    if (renamed.try_emplace(id).second) needed.push_back(id);
  };
  for (const Value output : outputs) need(output.id());
  for (size_t next = 0; next < needed.size();) {
    std::ranges::for_each(instructions_[needed[next++]].operands, need);
  }
  std::ranges::sort(needed);

  program->instructions.reserve(inputs.size() + needed.size());
  for (const ValueId id : needed) {
    if (instructions_[id].op == Op::kInput) return absl::InternalError("an input is missing");
    renamed[id] = program->size();
    for (ValueId& operand : program->instructions.emplace_back(instructions_[id]).operands) {
      operand = renamed[operand];
    }
  }
  for (const Value output : outputs) program->outputs.push_back(renamed[output.id()]);
  return program;
}

}  // namespace gradwire
