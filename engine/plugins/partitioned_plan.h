// Runs the pieces of a program in turn, and moves between them only what has to cross.
#pragma once

#include <memory>
#include <vector>

#include "engine/compile/device.h"
#include "engine/plugins/partition.h"
#include "engine/plugins/plugin.h"

namespace gradwire {

// The two sides of a partition, which outlive its plans.
struct Sides {
  Plugin& plugin;
  Device& cpu;
  bool allow_float16;
};

absl::StatusOr<std::unique_ptr<const Plan>> MakePartitionedPlan(const Sides& sides,
                                                                ProgramPtr program,
                                                                std::vector<Piece> pieces,
                                                                const CompileOptions& options);

// See Device::Fetch.
absl::Status FetchFrom(Plugin& plugin, const Tensor& tensor);

// What to report of these instructions.
std::vector<Placement> PlacementsOf(const Program& program, absl::Span<const ValueId> ids,
                                    absl::FunctionRef<std::string(ValueId)> refusal);

}  // namespace gradwire
