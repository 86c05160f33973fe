#include "engine/plugins/negotiation.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/onnx/export/export.h"
#include "engine/plugins/partition.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

// On the CPU these fail the call for a bad operand, where a device would give some number.
bool ChecksItsOperands(const Program& program, const Instruction& instruction) {
  using enum Op;
  const Op op = instruction.op;
  if (op == kDiv || op == kRem) return IsInteger(instruction.type.dtype);
  if (op == kCrossEntropy || op == kCrossEntropySlope) return true;
  if (op != kGather && op != kScatterAdd && op != kScatterMax) return false;
  const Tensor& indices = program[instruction.operands[1]].constant;
  const Instruction& table = op == kGather ? program[instruction.operands[0]] : instruction;
  const int64_t length = table.type.shape[instruction.attributes[0]];
  return !indices || std::ranges::any_of(indices.values<int64_t>(),
                                         [&](int64_t i) { return i < -length || i >= length; });
}

// Empty unless the operation stays on the CPU whatever the device says.
std::string OwnRefusal(const Program& program, ValueId id, const DeviceTraits& traits) {
  const Instruction& instruction = program[id];
  if (ChecksItsOperands(program, instruction)) return "the CPU checks its indices or its divisor";
  std::vector<ValueId> held = {id};
  for (const ValueId operand : instruction.operands) {
    if (program[operand].op != Op::kConstant) held.push_back(operand);
  }
  for (const ValueId each : held) {
    const TensorType& type = program[each].type;
    if (!traits.Holds(type.dtype)) return absl::StrCat("the device has no ", Name(type.dtype));
    if (type.size() == 0) return "a tensor is empty";
  }
  return "";
}

absl::StatusOr<DeviceProgram> ForDevice(const Program& program, absl::Span<const Tensor> constants,
                                        const std::vector<bool>& whole, bool allow_float16) {
  GW_ASSIGN_OR_RETURN(DeviceModel model, ExportForDevice(program, constants, whole));
  DeviceProgram result{std::move(model.onnx), std::move(model.operators), {}, {}, allow_float16};
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    if (constants.empty() || !constants[i])
      result.inputs.push_back(program[program.inputs[i]].type);
  }
  for (const ValueId output : program.outputs) result.outputs.push_back(program[output].type);
  return result;
}

}  // namespace

absl::StatusOr<Negotiation::Answer> Negotiation::Ask(const Program& program, ValueId id) {
  Answer answer{.refusal = OwnRefusal(program, id, plugin_.traits())};
  if (!answer.refusal.empty()) return answer;
  GW_ASSIGN_OR_RETURN(const Piece operation, CutOut(program, {id}, {id}));
  if (HasWholeForm(program, id)) {
    GW_ASSIGN_OR_RETURN(answer.refusal, Offer(*operation.program, /*whole=*/true));
    if (answer.refusal.empty()) return Answer{.is_whole = true};
  }
  GW_ASSIGN_OR_RETURN(answer.refusal, Offer(*operation.program, /*whole=*/false));
  return answer;
}

absl::StatusOr<std::string> Negotiation::Offer(const Program& operation, bool whole) {
  absl::StatusOr<DeviceProgram> offer =
      ForDevice(operation, {}, std::vector(operation.size(), whole), allow_float16_);
  if (absl::IsUnimplemented(offer.status())) return "ONNX has no operator for it";
  GW_RETURN_IF_ERROR(offer.status());
  if (const auto known = refusals_.find(offer->onnx); known != refusals_.end())
    return known->second;
  absl::Status answer = plugin_.Use(
      Plugin::Pace::kCompile,
      [offer = *offer](Driver& driver, const auto& /*unused*/) { return driver.Takes(offer); });
  if (!answer.ok() && !absl::IsUnimplemented(answer)) return answer;
  return refusals_[std::move(offer->onnx)] = std::string(answer.message());
}

absl::StatusOr<DeviceProgram> Negotiation::Write(const Program& program,
                                                 absl::Span<const Tensor> constants) {
  std::vector<bool> whole(program.size());
  for (ValueId id = 0; id < program.size(); ++id) {
    if (!HasWholeForm(program, id)) continue;
    GW_ASSIGN_OR_RETURN(const Answer answer, Ask(program, id));
    whole[id] = answer.is_whole;
  }
  return ForDevice(program, constants, whole, allow_float16_);
}

}  // namespace gradwire
