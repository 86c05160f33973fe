// The steps behind MakeLayerStep, and the one for the gradient of an embedding.
#pragma once

#include "engine/cpu/step.h"

namespace gradwire::cpu {

StepPtr MakeAttentionStep(const StepSource& source);
// For a ScatterAdd that has a chain after it.
StepPtr MakeEmbeddingGradientStep(const StepSource& source);

}  // namespace gradwire::cpu
