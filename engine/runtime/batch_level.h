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

 private:
  Level& below_;
  std::optional<int64_t> size_;
};

}  // namespace gradwire
