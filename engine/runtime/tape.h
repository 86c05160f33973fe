// Reverse-mode differentiation of whatever programs a computation turns out to run.
#pragma once

#include <memory>
#include <vector>

#include "engine/autodiff/linearize.h"
#include "engine/runtime/level.h"

namespace gradwire {

// Records each program that runs on a watched value, with the residuals that its derivative needs.
// The level below must outlive it.
class Tape : public Level {
 public:
  explicit Tape(Level* below) : Level(*below), below_(*below) {}
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  // `value` belongs to the level below, and must be floating-point.
  Var Watch(Var value) { return Var({this, std::move(value), slot_count_++}); }
  // A value of this level, as the level below knows it.
  const Var& Unwrap(const Var& value) const;

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override;

  // The product of `cotangent` and the derivative of `output`, for each of `watched`, which Watch
  // returned. The cotangent and the results belong to the level below. It may be called again.
  absl::StatusOr<Vars> Backward(const Var& output, Var cotangent, VarSpan watched);

 private:
  struct Entry {
    std::shared_ptr<const Linearization> linearization;
    Vars saved;
    std::vector<int32_t> input_slots;  // Of the active inputs.
    int32_t first_output_slot;         // The active outputs have slots in a row.
  };

  // Moves the cotangents of an entry's outputs to its inputs. Both are indexed by slot.
  absl::Status PullBack(const Entry& entry, Vars& cotangents);

  Level& below_;
  std::vector<Entry> entries_;
  int32_t slot_count_ = 0;
};

}  // namespace gradwire
