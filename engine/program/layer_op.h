// The fused layers of transformers, with their operands and {attributes}.
#pragma once

#define GRADWIRE_LAYER_OPS(X) X(Normalize)
