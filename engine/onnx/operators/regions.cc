// Pooling over regions of interest. Each region is cut into bins, and each bin is sampled.
//
// How many samples a bin takes depends on its region. So one node finds the most that any takes,
// and a scan gives that many to each region in turn, of which the spare ones count for nothing.
#include <algorithm>
#include <utility>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/interpolation.h"
#include "engine/onnx/operators/parts.h"

namespace gradwire {
namespace {

// Of the nodes that both operators expand to.
enum RegionInput : uint8_t { kRegions, kImageOfRegion, kImages, kMostSamples };

// Along one axis. Each broadcasts to [regions, bins down, bins across].
struct Bins {
  Value start;
  Value length;
  Value samples;
};

// The first largest, so that it alone gets the gradient.
Value LargestTerm(Value terms) {
  if (!terms.builder().ok()) return terms;
  const Value chosen = Equal(IndexAlong(terms, 0), ArgMax(terms, 0));
  return Squeeze(Sum(Select(chosen, terms, ScalarLike(terms, 0)), {0}), {0});
}

// What both operators share. An axis is 0 for down and 1 for across.
class RegionPool {
 public:
  virtual ~RegionPool() = default;

  Value MostSamples(const NodeInputs& in) const {
    if (!Check(in)) return in[kImages];
    const auto most = [&](int axis) {
      const Value counts = Cast(BinsAlong(in, axis).samples, DType::kInt64);
      return Reshape(Max(Reduce(Op::kReduceMax, counts, AllAxes(counts)), 1), {1});
    };
    return Concat({most(0), most(1)}, 0);
  }

  // Of one region.
  Value Pool(const NodeInputs& region) const {
    NodeInputs in = region;
    Builder& builder = in.builder;
    in.values[kRegions] = AsMatrix(in[kRegions], 0);
    const Dims most = in.has(kMostSamples) ? KnownList(in, kMostSamples) : Dims(2, fixed_samples_);
    builder.Fail(Within(CheckShape(most), "the samples of a bin"));
    if (!Check(in)) return in[kImages];
    const Value x = Widened(in[kImages]);
    // The Gather reports an image that is not there.
    const Value images = Gather(Iota(builder, x.shape()[0]), ImageOfRegion(in), 0);
    Taps taps = OneTap(Reshape(images, {1, 1, 1}), x.dtype());
    for (const int axis : {0, 1}) {
      const int64_t length = x.shape()[2 + axis];
      const Value sample = Ramp(builder, x.dtype(), most[axis], 4);
      taps = Combine(taps, TapsOf(BinsAlong(in, axis), sample, length), length);
    }
    const Value table = PixelRows(x);
    const Value y =
        averages_ ? Interpolate(table, taps, 0) : LargestTerm(WeightedTerms(table, taps, 0));
    return Cast(Transpose(Squeeze(y, {0}), {2, 0, 1}), in[kImages].dtype());
  }

  bool counts_samples() const { return fixed_samples_ == 0; }

 protected:
  RegionPool(NodeReader& node, int64_t columns)
      : columns_(columns), scale_(node.Float("spatial_scale", 1)) {}

  // A region's last four columns are its left, top, right and bottom.
  Value Edge(const NodeInputs& in, int axis, bool far) const {
    const Value column = Slice(in[kRegions], 1, columns_ - (far ? 1 : 3) - axis, 1);
    return Reshape(Widened(column), {column.size(), 1, 1}) * scale_;
  }
  Value BinIndex(Value like, int axis) const {
    return Ramp(like.builder(), like.dtype(), bins_[axis], 2 - axis);
  }

  Dims bins_;
  int64_t fixed_samples_ = 0;
  bool averages_ = false;

 private:
  virtual Value ImageOfRegion(const NodeInputs& in) const = 0;
  virtual Bins BinsAlong(const NodeInputs& in, int axis) const = 0;
  // `sample` counts along an axis in front of those of the bins.
  virtual Taps TapsOf(const Bins& bins, Value sample, int64_t length) const = 0;

  bool Check(const NodeInputs& in) const {
    if (in[kImages].rank() != 4) in.builder.Invalid("the images must have rank 4");
    if (in[kRegions].rank() != 2 || in[kRegions].shape()[1] != columns_ ||
        in[kRegions].dtype() != in[kImages].dtype()) {
      in.builder.Invalid("the regions must be ", Name(in[kImages].dtype()), "[N, ", columns_, "]");
    }
    if (bins_.size() != 2 || !CheckShape(bins_).ok() || Product(bins_) == 0) {
      in.builder.Invalid("the output's size cannot be ", ToString(bins_));
    }
    return in.builder.ok();
  }

  int64_t columns_;
  double scale_;
};

class RoiAlign : public RegionPool {
 public:
  explicit RoiAlign(NodeReader& node) : RegionPool(node, 4) {
    bins_ = {node.Int("output_height", 1), node.Int("output_width", 1)};
    fixed_samples_ = std::max<int64_t>(node.Int("sampling_ratio", 0), 0);
    averages_ = node.Choice("mode", {"avg", "max"}) == "avg";
    half_pixel_ =
        node.opset() >= 16 && node.Choice("coordinate_transformation_mode",
                                          {"half_pixel", "output_half_pixel"}) == "half_pixel";
  }

 private:
  Value ImageOfRegion(const NodeInputs& in) const override { return in[kImageOfRegion]; }

  Bins BinsAlong(const NodeInputs& in, int axis) const override {
    const Value near = Edge(in, axis, false);
    const Value size = Edge(in, axis, true) - near;
    const Value length = (half_pixel_ ? size : Max(size, 1)) / static_cast<double>(bins_[axis]);
    return {
        near - (half_pixel_ ? 0.5 : 0) + BinIndex(near, axis) * length, length,
        counts_samples() ? Ceil(length) : ScalarLike(near, static_cast<double>(fixed_samples_))};
  }

  Taps TapsOf(const Bins& bins, Value sample, int64_t length) const override {
    const Value count = Max(bins.samples, 1);
    // A spare sample repeats the last, which a maximum does not notice.
    const Value used = Min(sample, count - 1);
    const Value places = bins.start + (used + 0.5) * bins.length / count;
    const Value inside = And(LessEqual(-1, places), LessEqual(places, static_cast<double>(length)));
    const Value counts = And(inside, Less(averages_ ? sample : used, bins.samples));
    Taps taps = Confine(TapsAround(Max(Min(places, static_cast<double>(length - 1)), 0), {}),
                        length, Outside::kEdge);
    if (averages_) taps.weights = taps.weights / count;
    taps.weights = Select(counts, taps.weights, ScalarLike(places, 0));
    return MergeLeadingAxes(taps);
  }

  bool half_pixel_;
};

class MaxRoiPool : public RegionPool {
 public:
  explicit MaxRoiPool(NodeReader& node) : RegionPool(node, 5) {
    bins_ = node.Required<Dims>("pooled_shape");
  }

 private:
  Value ImageOfRegion(const NodeInputs& in) const override {
    return Cast(Slice(in[kRegions], 1, 0, 1), DType::kInt64);
  }

  Bins BinsAlong(const NodeInputs& in, int axis) const override {
    const auto rounded = [](Value x) { return Apply(Op::kSign, {x}) * Floor(Abs(x) + 0.5); };
    const Value near = rounded(Edge(in, axis, false));
    const Value size = Max(rounded(Edge(in, axis, true)) - near + 1, 1);
    const Value step = size / static_cast<double>(bins_[axis]);
    const auto clipped = [&](Value offset) {
      return Min(Max(near + offset, 0), static_cast<double>(in[kImages].shape()[2 + axis]));
    };
    const Value start = clipped(Floor(BinIndex(near, axis) * step));
    const Value length = clipped(Ceil((BinIndex(near, axis) + 1) * step)) - start;
    return {start, length, length};
  }

  Taps TapsOf(const Bins& bins, Value sample, int64_t length) const override {
    const Value index = Cast(bins.start + Min(sample, bins.length - 1), DType::kInt64);
    const Value filled = Cast(Less(0, bins.length), sample.dtype());
    return Confine({index, BroadcastTo(filled, index.shape())}, length, Outside::kEdge);
  }
};

template <typename Pool, Value (RegionPool::*kLower)(const NodeInputs&) const>
Lowering Read(NodeReader& node) {
  return [pool = Pool(node)](const NodeInputs& in) { return (pool.*kLower)(in); };
}

template <typename Pool>
absl::Status Expand(const OnnxNode& node, UniqueNames& names, std::vector<OnnxNode>& nodes) {
  static const Operator kCount = {.name = "RegionSamples",
                                  .read = Read<Pool, &RegionPool::MostSamples>,
                                  .inputs = {1, 3},
                                  .takes = Takes::kFloats,
                                  .fixed_inputs = {kRegions}};
  static const Operator kPool = {.name = "RegionPool",
                                 .read = Read<Pool, &RegionPool::Pool>,
                                 .inputs = {1, 4},
                                 .takes = Takes::kFloats,
                                 .known_inputs = {kMostSamples}};
  GW_RETURN_IF_ERROR(CheckArity("input", node.inputs, node.op->inputs));
  const std::string& images = node.inputs[0];
  const std::string& regions = node.inputs[1];
  Expansion expansion(node, names, nodes);
  Strings most_samples = {""};
  if (NodeReader reader(node); Pool(reader).counts_samples()) {
    most_samples = expansion.Fresh(1);
    expansion.Add(kCount, {regions, "", images}, most_samples, node.attributes);
  }
  const Strings pooled =
      expansion.Scan({.cell = kPool,
                      .attributes = node.attributes,
                      .sequences = {regions, node.inputs.size() > 2 ? node.inputs[2] : ""},
                      .constants = {images, most_samples[0]},
                      .stacked = 1});
  expansion.Add(*FindOperator("", "Identity"), pooled, node.outputs, {});
  return absl::OkStatus();
}

}  // namespace

std::vector<Operator> RegionOperators() {
  return {
      {.name = "MaxRoiPool", .inputs = {2}, .expand = Expand<MaxRoiPool>},
      {.name = "RoiAlign", .inputs = {3}, .expand = Expand<RoiAlign>},
  };
}

}  // namespace gradwire
