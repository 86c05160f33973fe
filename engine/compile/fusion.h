// Groups a program's instructions into kernels, and puts those in order.
#pragma once

#include <optional>
#include <vector>

#include "engine/compile/decisions.h"
#include "engine/program/program.h"

namespace gradwire {

// What one kernel computes: a structured instruction, an element-wise chain, or a product with a
// chain as its epilogue. Inputs, constants and reshapes are in no group, as they take no work.
struct Group {
  std::optional<ValueId> anchor;
  // Element-wise instructions, broadcasts and slices of one shape, each after its operands. After a
  // MatMul, each of their operands is a scalar, a row, a column or evenly spaced rows.
  std::vector<ValueId> chain;
  // ReduceSums of members of a chain that has no anchor, each over all but the last axis. The chain
  // then reads its operands as it would after a MatMul.
  std::vector<ValueId> sums;
  // The members whose results are used outside the group, and so have to reach memory.
  std::vector<ValueId> results;

  // If set, `chain` is instead a run of instructions of any shapes that each compute a few
  // elements, too few for a vector kernel to earn the cost of its call.
  bool is_scalar = false;
  Exactness anchor_exactness = Exactness::kNothing;

  std::vector<ValueId> Members() const;
};

// The value whose memory `id` is: itself, unless it is a reshape.
ValueId StorageOf(const Program& program, ValueId id);

// The groups, in an order to run them in.
std::vector<Group> Fuse(const Program& program);

}  // namespace gradwire
