// The cotangents that a backward pass has added up so far.
#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "engine/runtime/level.h"
#include "engine/runtime/stacker.h"

namespace gradwire {

// Rows gathered from a large tensor wait in a list until they amount to as many elements as it has,
// so making them dense never costs more than the gathers did.
class CotangentSums {
 public:
  explicit CotangentSums(Level* level) : level_(*level) {}

  absl::Status Add(int32_t slot, Var term) { return AddTo(sums_[slot].dense, std::move(term)); }
  // Adds ScatterAdd(updates, indices, axis), of the type `table`.
  absl::Status AddRows(int32_t slot, const TensorType& table, int64_t axis, Var updates,
                       Var indices);
  // Absent if it is zero.
  absl::StatusOr<Var> Take(int32_t slot);

 private:
  struct Rows {
    int64_t length;
    Stacker updates;
    Stacker indices{0};
    int64_t count = 0;
  };
  struct Sum {
    Var dense;
    std::unique_ptr<Rows> rows;
  };

  absl::Status AddTo(Var& sum, Var term);
  absl::Status Flush(Sum& sum);

  Level& level_;
  absl::flat_hash_map<int32_t, Sum> sums_;
};

}  // namespace gradwire
