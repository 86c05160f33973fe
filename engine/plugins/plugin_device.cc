#include "engine/plugins/plugin_device.h"

#include <string>
#include <utility>

#include "engine/compile/overrides.h"
#include "engine/plugins/negotiation.h"
#include "engine/tensor/status.h"

namespace gradwire {

absl::StatusOr<std::unique_ptr<const Plan>> PluginDevice::Compile(ProgramPtr program,
                                                                  const CompileOptions& options) {
  GW_ASSIGN_OR_RETURN(program, DropOverrides(std::move(program)));
  Negotiation negotiation(sides_.plugin, sides_.allow_float16);
  std::vector<std::string> refusals(program->size());
  std::vector<bool> taken(program->size());
  for (ValueId id = 0; id < program->size(); ++id) {
    if ((*program)[id].operands.empty()) continue;
    if (sides_.allow_float16 && (*program)[id].origin == OptimizerOrigin()) {
      refusals[id] = "float16 would round the optimiser's update away";
      continue;
    }
    GW_ASSIGN_OR_RETURN(Negotiation::Answer answer, negotiation.Ask(*program, id));
    taken[id] = answer.refusal.empty();
    refusals[id] = taken[id] ? "it only moves data for the CPU" : std::move(answer.refusal);
  }
  GW_ASSIGN_OR_RETURN(std::vector<Piece> pieces,
                      Partition(*program, taken, sides_.plugin.traits().max_operations));
  for (const Piece& piece : pieces) {
    sides_.plugin.Note(options.owner, sides_.allow_float16,
                       PlacementsOf(*program, piece.members, [&](ValueId id) {
                         return piece.on_device ? "" : refusals[id];
                       }));
  }
  return MakePartitionedPlan(sides_, std::move(program), std::move(pieces), options);
}

absl::StatusOr<std::unique_ptr<const LoopPlan>> PluginDevice::CompileLoop(const LoopBody& body,
                                                                          uint64_t owner) {
  constexpr int64_t kMaxSmallElements = 64;
  const Program& program = *body.program;
  std::vector<ValueId> work;
  for (ValueId id = 0; id < program.size(); ++id) {
    if (program[id].operands.empty()) continue;
    if (program[id].type.size() > kMaxSmallElements) return Device::CompileLoop(body, owner);
    work.push_back(id);
  }
  sides_.plugin.Note(owner, sides_.allow_float16, PlacementsOf(program, work, [](ValueId /*id*/) {
                       return "each trip of its loop is too little work for a launch";
                     }));
  return sides_.cpu.CompileLoop(body, owner);
}

}  // namespace gradwire
