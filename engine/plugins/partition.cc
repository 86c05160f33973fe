#include "engine/plugins/partition.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "engine/program/builder.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

// Stages run in order: the even ones on the CPU, and the odd ones on the device.
using Stages = std::vector<int>;
constexpr int kNoStage = -1;  // Of inputs and constants.

bool IsDeviceStage(int stage) { return stage % 2 == 1; }

bool OnlyRearranges(Op op) {
  return op == Op::kReshape || op == Op::kTranspose || op == Op::kBroadcast || op == Op::kCast;
}

Stages EarliestStages(const Program& program, const std::vector<bool>& taken) {
  Stages stages(program.size(), kNoStage);
  for (ValueId id = 0; id < program.size(); ++id) {
    if (program[id].operands.empty()) continue;
    int stage = 0;
    for (const ValueId operand : program[id].operands) stage = std::max(stage, stages[operand]);
    stages[id] = stage + (IsDeviceStage(stage) == taken[id] ? 0 : 1);
  }
  return stages;
}

// A weight is better rearranged where it is used: a compiler can then fold that away, and the CPU
// need not fetch it back.
void SinkRearrangedInputs(const Program& program, const std::vector<bool>& taken, Stages& stages) {
  std::vector<bool> sinks(program.size());
  for (ValueId id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program[id];
    sinks[id] = instruction.operands.empty() ||
                (OnlyRearranges(instruction.op) && sinks[instruction.operands[0]]);
  }
  constexpr int kUnused = std::numeric_limits<int>::max();
  Stages first_use(program.size(), kUnused);
  for (ValueId id = program.size(); id-- > 0;) {
    if (stages[id] == kNoStage) continue;
    if (sinks[id]) {
      const int use = first_use[id] == kUnused ? 0 : first_use[id];
      stages[id] = IsDeviceStage(use) && !taken[id] ? use - 1 : use;
    }
    for (const ValueId operand : program[id].operands) {
      first_use[operand] = std::min(first_use[operand], stages[id]);
    }
  }
}

struct Draft {
  std::vector<ValueId> members;
  bool on_device;
};

std::vector<Draft> Drafts(const Program& program, const Stages& stages, int64_t max_operations) {
  std::vector<std::vector<ValueId>> by_stage(std::ranges::max(stages) + 1);
  for (ValueId id = 0; id < program.size(); ++id) {
    if (stages[id] != kNoStage) by_stage[stages[id]].push_back(id);
  }
  std::vector<Draft> drafts;
  for (const auto& [stage, members] : std::views::enumerate(by_stage)) {
    const bool is_device = IsDeviceStage(static_cast<int>(stage));
    const int64_t most = is_device && max_operations > 0 ? max_operations : program.size();
    for (const auto part : members | std::views::chunk(most)) {
      const bool on_device = is_device && !std::ranges::all_of(part, [&](ValueId id) {
                               return OnlyRearranges(program[id].op);
                             });
      if (on_device || drafts.empty() || drafts.back().on_device) drafts.push_back({{}, on_device});
      drafts.back().members.append_range(part);
    }
  }
  return drafts;
}

}  // namespace

absl::StatusOr<Piece> CutOut(const Program& program, std::vector<ValueId> members,
                             std::vector<ValueId> outputs) {
  Piece piece{.outputs = std::move(outputs), .members = std::move(members)};
  Builder builder;
  absl::flat_hash_map<ValueId, Value> values;
  const auto value_of = [&](ValueId id) {
    Value& value = values[id];
    if (value) return value;
    if (program[id].op == Op::kConstant) return value = builder.Constant(program[id].constant);
    piece.inputs.push_back(id);
    return value = builder.Input(program[id].type);
  };
  const auto values_of = [&](const auto& ids) {
    return ids | std::views::transform(value_of) | std::ranges::to<Values>();
  };
  for (const ValueId id : piece.members) {
    const Value value = builder.Replay(program[id], values_of(program[id].operands));
    values[id] = value;
  }
  GW_ASSIGN_OR_RETURN(piece.program, builder.Build(values_of(piece.outputs)));
  return piece;
}

absl::StatusOr<std::vector<Piece>> Partition(const Program& program, const std::vector<bool>& taken,
                                             int64_t max_operations) {
  if (program.size() == 0) return std::vector<Piece>();
  Stages stages = EarliestStages(program, taken);
  SinkRearrangedInputs(program, taken, stages);
  std::vector<Draft> drafts = Drafts(program, stages, max_operations);

  std::vector<const Draft*> home(program.size());
  for (const Draft& draft : drafts) {
    for (const ValueId id : draft.members) home[id] = &draft;
  }
  std::vector<bool> escapes(program.size());
  for (const ValueId output : program.outputs) escapes[output] = true;
  for (ValueId id = 0; id < program.size(); ++id) {
    for (const ValueId operand : program[id].operands) {
      if (home[operand] != home[id]) escapes[operand] = true;
    }
  }
  std::vector<Piece> pieces;
  for (Draft& draft : drafts) {
    std::vector<ValueId> outputs = draft.members;
    std::erase_if(outputs, [&](ValueId id) { return !escapes[id]; });
    GW_ASSIGN_OR_RETURN(pieces.emplace_back(),
                        CutOut(program, std::move(draft.members), std::move(outputs)));
    pieces.back().on_device = draft.on_device;
  }
  return pieces;
}

}  // namespace gradwire
