// The primitives that slide a window over an image, with their operands and {attributes}.
#pragma once

#define GRADWIRE_WINDOW_OPS(X) X(Conv)
