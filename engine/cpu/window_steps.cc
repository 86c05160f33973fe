#include "engine/cpu/window_steps.h"

namespace gradwire::cpu {

StepPtr MakeWindowStep(const StepSource& source) {
  switch (source.anchor().op) {
    case Op::kConv:
    case Op::kConvInputAdjoint:
      return WithWinograd(source, MakeConvolutionStep(source));
    case Op::kConvWeightAdjoint:
      return MakeConvolutionWeightStep(source);
    default:
      return MakeMaxPoolStep(source);
  }
}

}  // namespace gradwire::cpu
