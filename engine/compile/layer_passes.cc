#include "engine/compile/layer_passes.h"

namespace gradwire {

absl::StatusOr<ProgramPtr> FuseLayers(ProgramPtr program) { return program; }

bool LayerTakesEpilogue(const Instruction& /*anchor*/) { return false; }

}  // namespace gradwire
