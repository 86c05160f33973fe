#include "engine/cpu/step.h"

namespace gradwire::cpu {

StepPtr MakeWindowStep(const StepSource& /*source*/) { return nullptr; }

}  // namespace gradwire::cpu
