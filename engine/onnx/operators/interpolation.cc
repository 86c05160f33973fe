#include "engine/onnx/operators/interpolation.h"

#include <cmath>

#include "engine/onnx/operators/common.h"
#include "engine/program/window.h"

namespace gradwire {
namespace {

Value WithUnitAxes(Value x, int position, int count) {
  if (!x.builder().ok()) return x;
  Dims shape = x.shape();
  shape.insert(shape.begin() + position, count, 1);
  return Reshape(x, shape);
}

Value CubicWeight(Value distance, double a) {
  const Value near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return Select(LessEqual(distance, 1), near, far);
}

}  // namespace

DType InterpolationDType(DType dtype) {
  return dtype == DType::kFloat32 || SizeOf(dtype) < 4 ? DType::kFloat32 : DType::kFloat64;
}

Value FromInterpolated(Value y, DType dtype) { return Cast(IsFloat(dtype) ? y : Round(y), dtype); }

Taps OneTap(Value indices, DType weights) {
  return {WithUnitAxes(indices, 0, 1),
          Full(indices.builder(), {weights, Dims(indices.rank() + 1, 1)}, 1)};
}

Taps TapsAround(Value places, const Filter& filter) {
  Builder& builder = places.builder();
  constexpr double kFarthest = 0x1p50;  // So that neither an infinity nor an index overflows.
  places = Min(Max(places, -kFarthest), kFarthest);
  if (filter.kind == Filter::Kind::kNearest) {
    return OneTap(Cast(Round(places), DType::kInt64), places.dtype());
  }
  places = WithUnitAxes(places, 0, 1);
  const bool cubic = filter.kind == Filter::Kind::kCubic;
  const double support = cubic ? 2 : 1;
  const double reach = std::ceil(support * filter.stretch);
  const Value whole = Floor(places);
  const Value steps =
      Ramp(builder, places.dtype(), static_cast<int64_t>(2 * reach), places.rank()) - (reach - 1);
  // Not Abs, whose derivative is 0 where a place is whole.
  const Value side = Select(Less(0, steps), ScalarLike(steps, 1), ScalarLike(steps, -1));
  const Value distance = side * (steps - (places - whole)) / filter.stretch;
  Value weights = cubic ? CubicWeight(distance, filter.cubic_a) : 1 - distance;
  if (filter.stretch > 1) weights = Select(Less(distance, support), weights, ScalarLike(places, 0));
  return {Cast(whole, DType::kInt64) + Cast(steps, DType::kInt64), weights};
}

Taps Confine(Taps taps, int64_t length, Outside outside) {
  const auto last = static_cast<double>(length - 1);
  const bool at_edge = outside == Outside::kMirrorAtEdge;
  if (length > 1 && (at_edge || outside == Outside::kMirrorAtCenter)) {
    const double shift = at_edge ? 1 : 0;
    const double period = 2 * (last + shift);
    const Value phase = Rem(Max(taps.indices, -shift - taps.indices), period);
    return {Min(phase, period - shift - phase), taps.weights};
  }
  const Value inside = Min(Max(taps.indices, 0), last);
  if (outside != Outside::kZeros) return {inside, taps.weights};
  return {inside, Select(Equal(inside, taps.indices), taps.weights, ScalarLike(taps.weights, 0))};
}

Taps MergeLeadingAxes(Taps taps) {
  const auto merged = [](Value x) {
    if (!x.builder().ok()) return x;
    Dims shape(x.shape().begin() + 1, x.shape().end());
    shape[0] *= x.shape()[0];
    return Reshape(x, shape);
  };
  return {merged(taps.indices), merged(taps.weights)};
}

Taps Combine(Taps outer, Taps inner, int64_t inner_length) {
  const Value starts = WithUnitAxes(outer.indices, 1, 1) * static_cast<double>(inner_length);
  return MergeLeadingAxes(
      {starts + inner.indices, WithUnitAxes(outer.weights, 1, 1) * inner.weights});
}

// ZeroMul keeps an infinity or a NaN from spreading through a tap of no weight.
Value WeightedTerms(Value table, Taps taps, int axis) {
  const Value elements = Gather(table, taps.indices, axis);
  if (!table.builder().ok()) return elements;
  const Value weights = WithUnitAxes(taps.weights, taps.weights.rank(), table.rank() - 1 - axis);
  return ZeroMul(elements, Cast(weights, table.dtype()));
}

Value Interpolate(Value table, Taps taps, int axis) {
  constexpr int64_t kMaxUnrolled = 16;
  if (!table.builder().ok()) return table;
  const int64_t count = taps.indices.shape()[0];
  if (count > kMaxUnrolled) return Squeeze(Sum(WeightedTerms(table, taps, axis), {axis}), {axis});
  // A few taps are summed in one element-wise chain.
  Value sum;
  for (int64_t tap = 0; tap < count; ++tap) {
    const auto pick = [&](Value x) { return Squeeze(Slice(x, 0, tap, 1), {0}); };
    const Value term = WeightedTerms(table, {pick(taps.indices), pick(taps.weights)}, axis);
    sum = sum ? sum + term : term;
  }
  return sum;
}

Value PixelRows(Value images) {
  if (Product(DimSpan(images.shape()).subspan(2)) == 0) {
    return images.builder().Invalid("an image without pixels cannot be sampled");
  }
  const Value pixels = ChannelsLast(images);
  return images.builder().ok() ? AsMatrix(pixels, images.rank() - 1) : pixels;
}

Value SampleImages(Value images, ValueSpan places, const Filter& filter, Outside outside) {
  Builder& builder = images.builder();
  if (!builder.ok()) return images;
  const Value table = PixelRows(images);
  const Value image = Ramp(builder, DType::kInt64, images.shape()[0], places[0].rank());
  Taps taps = OneTap(image, places[0].dtype());
  for (size_t axis = 0; axis < places.size() && builder.ok(); ++axis) {
    const int64_t length = images.shape()[2 + axis];
    taps = Combine(taps, Confine(TapsAround(places[axis], filter), length, outside), length);
  }
  return Interpolate(table, taps, 0);
}

}  // namespace gradwire
