// The primitives that slide a window over an image, with their operands. The attributes of each
// are a Window (see window.h).
//
// An image is [batch axes..., spatial axes..., channels]. Weights are as in ONNX: [output channels,
// input channels of one group, spatial axes...]. No primitive reads the padding.
#pragma once

// clang-format off
#define GRADWIRE_WINDOW_OPS(X)                                                                    \
  X(Conv)              /* (x, w) -> y */                                                          \
  X(ConvInputAdjoint)  /* (y, w) -> x: the adjoint of Conv in x. */                               \
  X(ConvWeightAdjoint) /* (x, y) -> w: the adjoint of Conv in w. */                               \
  X(MaxPool)           /* (x) -> y: NaN if the window holds one. */                               \
  X(MaxPoolPick)       /* (x, v) -> y: v where each window of x has its first maximum or NaN. */  \
  X(MaxPoolSpread)     /* (x, y) -> v: the adjoint of MaxPoolPick in v. */
// clang-format on
