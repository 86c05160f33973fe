// Runs a computation on many values at once.
#pragma once

#include "engine/runtime/level.h"

namespace gradwire {

class BatchLevel : public Level {
 public:
  explicit BatchLevel(Level* below) : Level(below->context()), below_(*below) {}

  // The rows of a value of the level below, seen as one value. All must have as many rows.
  Var Split(const Var& rows);
  // The reverse. Until something has been split, there is one value, and it gains no axis.
  absl::StatusOr<Var> Stack(const Var& value);

  // Starts again, once no split value is in use.
  void Reset() { size_.reset(); }

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override;
  absl::StatusOr<Repeated> Repeat(const LoopBody& body, int64_t most, VarSpan arguments) override;
  absl::StatusOr<Vars> Checkpoint(const Function& function, VarSpan arguments) override;
  int tapes() const override { return below_.tapes(); }

 private:
  // Between the trips of a loop and the values of the batch, whichever comes first.
  absl::StatusOr<Var> SwapFirstAxes(const Var& rows);

  Level& below_;
  std::optional<int64_t> size_;
};

}  // namespace gradwire
