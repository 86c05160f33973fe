#include "engine/cpu/step.h"

namespace gradwire::cpu {

StepPtr MakeLayerStep(const StepSource& /*source*/) { return nullptr; }

}  // namespace gradwire::cpu
