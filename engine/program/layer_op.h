// The fused layers of transformers, with their operands and {attributes}. See layer.h.
#pragma once

// clang-format off
#define GRADWIRE_LAYER_OPS(X)                                                                     \
  X(Normalize)        /* (x) {Normalization}: each row along the last axis, at unit scale. */     \
  X(NormalizeTangent) /* (x, t) {likewise}: its derivative along t, which is its own adjoint. */  \
  X(Attention)        /* Made by the compiler, after all derivatives: see compile/attention.h. */
// clang-format on
