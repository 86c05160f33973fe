// Reading a tensor between its elements, as weighted gathers. Places are measured in elements, and
// the weights are formulas of them, so derivatives reach the places as well as the tensor.
#pragma once

#include <cstdint>

#include "engine/program/builder.h"

namespace gradwire {

struct Filter {
  enum class Kind : uint8_t { kNearest, kLinear, kCubic };
  Kind kind = Kind::kLinear;
  double cubic_a = -0.75;  // Keys' parameter.
  double stretch = 1;      // Above 1 it widens the filter, whose weights then need normalising.
};

// What lies beyond the ends of an axis.
enum class Outside : uint8_t {
  kZeros,
  kEdge,
  kMirrorAtEdge,    // b a | a b c
  kMirrorAtCenter,  // c b a b c
};

// The elements that make up each sample. Both tensors have an axis of taps, and then axes that
// broadcast to those of the samples.
struct Taps {
  Value indices;  // int64
  Value weights;
};

// The dtype that interpolation of `dtype` is done in, and the way back from it.
DType InterpolationDType(DType dtype);
Value FromInterpolated(Value y, DType dtype);

Taps OneTap(Value indices, DType weights);
// On an endless axis. At a whole number, the derivative is that towards the next element.
Taps TapsAround(Value places, const Filter& filter);
// On an axis of this length, which must not be 0.
Taps Confine(Taps taps, int64_t length, Outside outside);
// Taps that are laid out along their first two axes, along one.
Taps MergeLeadingAxes(Taps taps);
// Taps along two axes, as taps along the one that flattens them. Their ranks must be equal.
Taps Combine(Taps outer, Taps inner, int64_t inner_length);

// Each tap's element of `table` times its weight. The axes of the taps take the place of `axis`.
Value WeightedTerms(Value table, Taps taps, int axis);
// The sum of those over the taps.
Value Interpolate(Value table, Taps taps, int axis);

// Images [N, C, spatial...] as a table with a row of C channels for each pixel.
Value PixelRows(Value images);
// Images [N, C, spatial...] at places [N, samples...], of which there is a tensor for each spatial
// axis. Gives [N, samples..., C].
Value SampleImages(Value images, ValueSpan places, const Filter& filter, Outside outside);

}  // namespace gradwire
