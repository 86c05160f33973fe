// The bottom level that runs each program on the device as it comes.
#pragma once

#include "engine/compile/device.h"
#include "engine/runtime/level.h"

namespace gradwire {

class EagerLevel : public Level {
 public:
  EagerLevel(CallContext& context, Device& device) : Level(context), device_(device) {}

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override;

 private:
  Device& device_;
};

}  // namespace gradwire
