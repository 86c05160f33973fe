// The steps of the primitives in window_op.h, and what they share.
#pragma once

#include "engine/cpu/step.h"

namespace gradwire::cpu {

// For Conv and ConvInputAdjoint, with their epilogues.
StepPtr MakeConvolutionStep(const StepSource& source);
// A faster step for the same group if there is one, and otherwise `direct`.
StepPtr WithWinograd(const StepSource& source, StepPtr direct);
StepPtr MakeConvolutionWeightStep(const StepSource& source);
StepPtr MakeMaxPoolStep(const StepSource& source);

}  // namespace gradwire::cpu
