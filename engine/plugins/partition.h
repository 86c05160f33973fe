// Cuts a program into pieces that each run on the device or on the CPU.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/program/program.h"

namespace gradwire {

struct Piece {
  ProgramPtr program;
  // As values of the whole program. Constants are in the piece itself.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<ValueId> members;
  bool on_device = false;
};

// The piece that computes `outputs` with `members`, which are in order.
absl::StatusOr<Piece> CutOut(const Program& program, std::vector<ValueId> members,
                             std::vector<ValueId> outputs);

// The pieces, in an order to run them in. Each instruction goes to the first piece that it can, so
// the two sides alternate as seldom as possible. One that the device has `taken` still goes to the
// CPU if its piece would only move data. See GwDeviceInfo for `max_operations`.
absl::StatusOr<std::vector<Piece>> Partition(const Program& program, const std::vector<bool>& taken,
                                             int64_t max_operations);

}  // namespace gradwire
