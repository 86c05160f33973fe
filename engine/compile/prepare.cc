#include "engine/compile/prepare.h"

#include "engine/compile/layer_passes.h"
#include "engine/compile/layout.h"
#include "engine/compile/overrides.h"
#include "engine/compile/widen.h"
#include "engine/tensor/status.h"

namespace gradwire {

absl::StatusOr<ProgramPtr> PrepareForFusion(ProgramPtr program) {
  GW_ASSIGN_OR_RETURN(program, DropOverrides(std::move(program)));
  GW_ASSIGN_OR_RETURN(program, WidenFloat16(std::move(program)));
  GW_ASSIGN_OR_RETURN(program, SinkImageTransposes(std::move(program)));
  GW_ASSIGN_OR_RETURN(program, FuseLayers(std::move(program)));
  return DropOverrides(std::move(program));
}

}  // namespace gradwire
