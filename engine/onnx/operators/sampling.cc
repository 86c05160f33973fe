// Operators that read or write images at computed places.
#include <algorithm>
#include <string>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/interpolation.h"
#include "engine/onnx/operators/window_attributes.h"

namespace gradwire {
namespace {

// A grid runs from -1 to 1: between the centres of the end pixels, or between their outer edges.
double GridSpan(int64_t length, bool align_corners) {
  return static_cast<double>(align_corners ? length - 1 : length);
}

Lowering ReadGridSample(NodeReader& node) {
  const std::string mode = node.opset() < 20
                               ? node.Choice("mode", {"bilinear", "nearest", "bicubic"})
                               : node.Choice("mode", {"linear", "nearest", "cubic"});
  Filter filter;
  if (mode == "nearest") filter.kind = Filter::Kind::kNearest;
  if (mode.ends_with("cubic")) filter.kind = Filter::Kind::kCubic;
  const bool align_corners = node.Flag("align_corners", false);
  const std::string padding = node.Choice("padding_mode", {"zeros", "border", "reflection"});
  Outside outside = align_corners ? Outside::kMirrorAtCenter : Outside::kMirrorAtEdge;
  if (padding != "reflection") outside = padding == "zeros" ? Outside::kZeros : Outside::kEdge;

  return [=](const NodeInputs& in) {
    const Value x = in[0];
    const Value grid = Widened(in[1]);
    const int axes = x.rank() - 2;
    if (axes < 1 || !IsFloat(grid.dtype()) || grid.rank() != x.rank() ||
        grid.shape().front() != x.shape().front() || grid.shape().back() != axes) {
      return in.builder.Invalid(
          "images [N, C, spatial...] take a floating-point grid [N, spatial..., spatial axes]");
    }
    Values places;
    for (int axis = 0; axis < axes; ++axis) {  // The grid lists the last axis first.
      const int64_t length = x.shape()[2 + axis];
      const Value coordinate = Squeeze(Slice(grid, -1, axes - 1 - axis, 1), {-1});
      const double span = GridSpan(length, align_corners);
      places.push_back(((coordinate + 1) * span - (align_corners ? 0 : 1)) / 2);
    }
    const Value y = SampleImages(Cast(x, InterpolationDType(x.dtype())), places, filter, outside);
    return in.builder.ok() ? ChannelsFirst(FromInterpolated(y, x.dtype())) : y;
  };
}

Lowering ReadAffineGrid(NodeReader& node) {
  return [align_corners = node.Flag("align_corners", false)](const NodeInputs& in) {
    const Value theta = Widened(in[0]);
    const Dims size = KnownList(in, 1);
    in.builder.Fail(CheckShape(size));
    const int axes = static_cast<int>(size.size()) - 2;
    if (axes != 2 && axes != 3) return in.builder.Invalid("'size' must have 4 or 5 elements");
    if (theta.shape() != Dims{size[0], axes, axes + 1}) {
      return in.builder.Invalid("'theta' must have shape [", size[0], ", ", axes, ", ", axes + 1,
                                "], not ", ToString(theta.shape()));
    }
    Dims column_shape(axes + 2, 1);
    column_shape.front() = size[0];
    column_shape.back() = axes;
    const auto column = [&](int index) { return Reshape(Slice(theta, 2, index, 1), column_shape); };
    Value grid = column(axes);
    for (int back = 0; back < axes && in.builder.ok(); ++back) {
      const int64_t length = size[size.size() - 1 - back];
      const Value index = Ramp(in.builder, theta.dtype(), length, back + 2);
      const double span = std::max(GridSpan(length, align_corners), 1.0);
      grid = grid + column(back) * ((2 * index + (align_corners ? 0 : 1)) / span - 1);
    }
    return Cast(grid, in[0].dtype());
  };
}

WindowAttributes ReadWindow(NodeReader& node) {
  WindowAttributes attributes(node);
  attributes.dilations = ReadSizes(node, "dilations", 1);
  return attributes;
}

// The window with these sizes, which must fit the images. Good only if the builder is.
Window Fit(WindowAttributes attributes, DimSpan taps, Value images) {
  Builder& builder = images.builder();
  if (std::ssize(taps) != images.rank() - 2 ||
      (!attributes.sizes.empty() && attributes.sizes != taps)) {
    builder.Invalid("the window's sizes cannot be ", ToString(taps));
  }
  attributes.sizes.assign(taps.begin(), taps.end());
  Window window = attributes.Explicit(images);
  for (int i = 0; i < window.rank(); ++i) {
    const WindowAxis& axis = window.axes[i];
    const int64_t length = images.shape()[2 + i];
    if (axis.extent() <= length + axis.pad_before + axis.pad_after) continue;
    builder.Invalid("a window of ", axis.extent(), " does not fit an axis of size ", length);
  }
  return window;
}

// The shape [taps..., places...], and along each axis of the padded image where each of those is.
struct Visits {
  Visits(Builder& builder, const Window& window, DimSpan image) {
    const int rank = window.rank();
    for (const WindowAxis& axis : window.axes) shape.push_back(axis.size);
    for (int i = 0; i < rank; ++i) shape.push_back(window.axes[i].Places(image[i]));
    builder.Fail(CheckShape(shape));
    for (int i = 0; i < rank && builder.ok(); ++i) {
      const auto ramp = [&](int axis, int64_t step) {
        return Ramp(builder, DType::kInt64, shape[axis], 2 * rank - axis) *
               static_cast<double>(step);
      };
      positions.push_back(ramp(i, window.axes[i].dilation) + ramp(rank + i, window.axes[i].stride));
    }
  }

  DimSpan taps() const { return DimSpan(shape).first(shape.size() / 2); }
  DimSpan places() const { return DimSpan(shape).last(shape.size() / 2); }

  Dims shape;
  Values positions;
};

Lowering ReadCol2Im(NodeReader& node) {
  return [attributes = ReadWindow(node)](const NodeInputs& in) {
    Builder& builder = in.builder;
    const Value x = in[0];
    const Dims image = KnownList(in, 1);
    const Value plane = Full(builder, {x.dtype(), Joined({1, 1}, image)}, 0);
    const Window window = Fit(attributes, KnownList(in, 2), plane);
    if (!builder.ok()) return x;
    const Visits visits(builder, window, image);
    Dims padded;
    for (int i = 0; i < window.rank(); ++i) {
      padded.push_back(window.axes[i].pad_before + image[i] + window.axes[i].pad_after);
    }
    builder.Fail(CheckShape(padded));
    if (!builder.ok()) return x;
    const int64_t taps = Product(visits.taps());
    const int64_t places = Product(visits.places());
    if (x.rank() != 3 || x.shape()[1] % taps != 0 || x.shape()[2] != places) {
      return builder.Invalid("the input must have shape [N, C * ", taps, ", ", places, "]");
    }
    Value pixel = builder.Scalar(DType::kInt64, 0);
    for (int i = 0; i < window.rank(); ++i) {
      pixel = pixel * static_cast<double>(padded[i]) + visits.positions[i];
    }
    const Dims planes = {x.shape()[0], x.shape()[1] / taps};
    const Value rows = Transpose(Reshape(x, {Product(planes), taps * places}), {1, 0});
    const Value sums = ScatterAdd(rows, Reshape(pixel, {taps * places}), 0, Product(padded));
    Value y = Reshape(Transpose(sums, {1, 0}), Joined(planes, padded));
    for (int i = 0; i < window.rank(); ++i)
      y = Slice(y, 2 + i, window.axes[i].pad_before, image[i]);
    return y;
  };
}

class DeformableConvolution {
 public:
  explicit DeformableConvolution(NodeReader& node)
      : attributes_(ReadWindow(node)),
        groups_(node.Int("group", 1)),
        offset_groups_(node.Int("offset_group", 1)) {
    for (const int64_t count : {groups_, offset_groups_}) {
      if (count < 1 || count > kMaxGroups) node.Invalid("there cannot be ", count, " groups");
    }
  }

  Value operator()(const NodeInputs& in) const {
    Builder& builder = in.builder;
    const Value x = in[kImage];
    const Value w = Widened(in[kWeights]);
    if (x.rank() < 3 || w.rank() != x.rank()) {
      return builder.Invalid("the input and the weights must have one rank, of 3 or more");
    }
    const int64_t channels = x.shape()[1];
    if (channels != w.shape()[1] * groups_ || w.shape()[0] % groups_ != 0 ||
        channels % offset_groups_ != 0) {
      return builder.Invalid(channels, " channels and weights of shape ", ToString(w.shape()),
                             " do not fit the groups");
    }
    const DimSpan taps = DimSpan(w.shape()).subspan(2);
    const DimSpan image = DimSpan(x.shape()).subspan(2);
    const Window window = Fit(attributes_, taps, x);
    if (!builder.ok()) return x;
    const Visits visits(builder, window, image);
    const Value samples = builder.ok() ? Samples(in, window, visits) : x;
    if (!builder.ok()) return x;

    const int64_t rows = x.shape()[0];
    const int64_t filters = w.shape()[0];
    const int64_t depth = w.shape()[1] * Product(taps);
    const Value columns = Reshape(samples, {rows, groups_, depth, Product(visits.places())});
    Value y = MatMul(Reshape(w, {groups_, filters / groups_, depth}), columns);
    if (in.has(kBias)) y = y + Reshape(Widened(in[kBias]), {groups_, filters / groups_, 1});
    return Cast(Reshape(y, Joined({rows, filters}, visits.places())), x.dtype());
  }

 private:
  enum Input : uint8_t { kImage, kWeights, kOffsets, kBias, kMask };
  static constexpr int64_t kMaxGroups = int64_t{1} << 20;

  // [N * offset groups, the channels of one, taps..., places...]
  Value Samples(const NodeInputs& in, const Window& window, const Visits& visits) const {
    Builder& builder = in.builder;
    const Value x = Widened(in[kImage]);
    const int64_t images = x.shape()[0] * offset_groups_;
    const int64_t taps = Product(visits.taps());
    const auto for_each_tap = [&](Input input, const char* name, int64_t count) {
      const Dims shape = Joined({x.shape()[0], offset_groups_ * taps * count}, visits.places());
      if (in[input].shape() != shape) {
        builder.Invalid("'", name, "' must have shape ", ToString(shape), ", not ",
                        ToString(in[input].shape()));
      }
      return Reshape(Widened(in[input]), {images, taps, count, Product(visits.places())});
    };
    const Value offsets = for_each_tap(kOffsets, "offset", window.rank());
    Values places;
    for (int i = 0; i < window.rank(); ++i) {
      const Value regular = visits.positions[i] - static_cast<double>(window.axes[i].pad_before);
      places.push_back(Cast(regular, x.dtype()) +
                       Reshape(Slice(offsets, 2, i, 1), Joined({images}, visits.shape)));
    }
    const Value grouped =
        Reshape(x, Joined({images, x.shape()[1] / offset_groups_}, DimSpan(x.shape()).subspan(2)));
    Value samples = SampleImages(grouped, places, {}, Outside::kZeros);
    if (!builder.ok()) return samples;
    samples = ChannelsFirst(samples);
    if (!in.has(kMask)) return samples;
    return samples * Reshape(for_each_tap(kMask, "mask", 1), Joined({images, 1}, visits.shape));
  }

  WindowAttributes attributes_;
  int64_t groups_;
  int64_t offset_groups_;
};

}  // namespace

std::vector<Operator> SamplingOperators() {
  return {
      {.name = "AffineGrid",
       .read = ReadAffineGrid,
       .inputs = {2},
       .takes = Takes::kFloats,
       .known_inputs = {1}},
      {.name = "Col2Im", .read = ReadCol2Im, .inputs = {3}, .known_inputs = {1, 2}},
      {.name = "DeformConv",
       .read = [](NodeReader& node) { return Lowering(DeformableConvolution(node)); },
       .inputs = {3, 5},
       .takes = Takes::kFloats,
       .weight_inputs = {1, 3}},
      {.name = "GridSample",
       .read = ReadGridSample,
       .inputs = {2},
       .note = "At a pixel's centre, the derivative for the grid is that towards the next pixel."},
  };
}

}  // namespace gradwire
