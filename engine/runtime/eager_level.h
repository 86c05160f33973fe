// The bottom level that runs each program on the device as it comes.
#pragma once

#include "engine/compile/device.h"
#include "engine/runtime/level.h"

namespace gradwire {

class EagerLevel : public Level {
 public:
  EagerLevel(CallContext& context, Device& device) : Level(context), device_(device) {}

  absl::StatusOr<Vars> Run(const ProgramPtr& program, VarSpan arguments) override;
  absl::StatusOr<Repeated> Repeat(const LoopBody& body, int64_t most, VarSpan arguments) override;

 private:
  // Charges them to the call for as long as they live.
  Vars Own(absl::Span<Tensor> outputs) const;

  Device& device_;
};

}  // namespace gradwire
