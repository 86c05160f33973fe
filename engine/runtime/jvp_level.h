// Forward-mode differentiation of whatever programs a computation turns out to run.
#pragma once

#include "engine/runtime/level.h"

namespace gradwire {

class JvpLevel : public Level {
 public:
  explicit JvpLevel(Level* below) : Level(below->context()), below_(*below) {}

  // Both belong to the level below, and have the same floating-point type.
  Var Seed(const Var& value, Var tangent) {
    return Var({this, value, value.type(), std::move(tangent)});
  }
  // The tangent of a value of this level.
  absl::StatusOr<Var> TangentOf(const Var& value);

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override;
  absl::StatusOr<Repeated> Repeat(const LoopBody& body, int64_t most, VarSpan arguments) override;

 private:
  Level& below_;
};

}  // namespace gradwire
