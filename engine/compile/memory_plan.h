// Decides, ahead of any run, where each value of a fused program lives.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/compile/device.h"
#include "engine/compile/fusion.h"

namespace gradwire {

// A place in one of the blocks of memory that a run has. Those are numbered in this order: the
// workspace, the inputs, the outputs, the constants.
struct Location {
  static constexpr int32_t kNowhere = -1;
  static constexpr int32_t kWorkspace = 0;

  int32_t block = kNowhere;
  int64_t offset = 0;

  bool operator==(const Location&) const = default;
};

struct MemoryPlan {
  // By ValueId. A value that never leaves its group is nowhere.
  std::vector<Location> locations;
  std::vector<ValueId> constants;
  // Intermediates that are not alive together share their part of it.
  int64_t workspace_bytes = 0;

  // For the outputs that no group can write directly. To be done after the last group, in order.
  struct Copy {
    Location from;
    Location to;
    int64_t bytes;
  };
  std::vector<Copy> copies;
};

MemoryPlan PlanMemory(const Program& program, const std::vector<Group>& groups,
                      absl::Span<const Donation> donations);

}  // namespace gradwire
