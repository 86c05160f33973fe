// Resize, one axis after another, and its older forms.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/interpolation.h"

namespace gradwire {
namespace {

enum ResizeInput : uint8_t { kImage, kRegion, kScales, kSizes };

// The scale is a ratio, so that a place which should be whole is not rounded to just below it.
struct AxisChange {
  int axis = 0;
  int listed = 0;  // Its position in the node's lists.
  int64_t from = 0;
  int64_t to = 0;
  double numerator = 1;
  double denominator = 1;

  double scale() const { return numerator / denominator; }
};

class Resize {
 public:
  explicit Resize(NodeReader& node);
  Value operator()(const NodeInputs& in) const;

 private:
  bool crops() const { return mapping_ == "tf_crop_and_resize"; }
  std::vector<AxisChange> Changes(const NodeInputs& in) const;
  void KeepAspectRatio(std::vector<AxisChange>& changes) const;
  Value Places(const NodeInputs& in, const AxisChange& change) const;
  Value Nearest(Value places, const AxisChange& change) const;
  Value Resample(Value x, Value places, const AxisChange& change) const;

  Filter filter_;
  // These are what opsets 9 and 10 do, which have no attributes for them.
  std::string mapping_ = "asymmetric";
  std::string rounding_ = "by_direction";
  std::string aspect_policy_ = "stretch";
  bool excludes_outside_ = false;
  bool antialias_ = false;
  double fill_ = 0;
  Dims axes_;
};

Resize::Resize(NodeReader& node) {
  const std::string mode = node.opset() < 11 ? node.Choice("mode", {"nearest", "linear"})
                                             : node.Choice("mode", {"nearest", "linear", "cubic"});
  if (mode == "nearest") filter_.kind = Filter::Kind::kNearest;
  if (mode == "cubic") filter_.kind = Filter::Kind::kCubic;
  if (node.opset() < 11) return;

  std::vector<absl::string_view> mappings = {"half_pixel", "pytorch_half_pixel", "align_corners",
                                             "asymmetric", "tf_crop_and_resize"};
  if (node.opset() < 13) mappings.emplace_back("tf_half_pixel_for_nn");
  if (node.opset() >= 19) mappings.emplace_back("half_pixel_symmetric");
  mapping_ = node.Choice("coordinate_transformation_mode", mappings);
  rounding_ =
      node.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  filter_.cubic_a = node.Float("cubic_coeff_a", -0.75F);
  excludes_outside_ = node.Flag("exclude_outside", false);
  fill_ = node.Float("extrapolation_value", 0);
  if (crops() && !node.has_input(kRegion)) node.Invalid("tf_crop_and_resize needs 'roi'");
  if (node.opset() < 18) return;

  antialias_ = node.Flag("antialias", false);
  axes_ = node.Optional<Dims>("axes").value_or(Dims());
  aspect_policy_ =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
}

// CheckShape refuses whatever this saturates.
int64_t ToLength(double length) {
  return static_cast<int64_t>(std::min(length, 2.0 * kMaxElements));
}

void Resize::KeepAspectRatio(std::vector<AxisChange>& changes) const {
  if (aspect_policy_ == "stretch" || changes.empty()) return;
  const auto [least, most] = std::ranges::minmax(changes, {}, &AxisChange::scale);
  const AxisChange& chosen = aspect_policy_ == "not_larger" ? least : most;
  for (AxisChange& change : changes) {
    change.numerator = chosen.numerator;
    change.denominator = chosen.denominator;
    change.to = ToLength(static_cast<double>(change.from) * change.scale() + 0.5);
  }
}

// Rounded as the scale is, so that 10 times 0.7 is 7.
int64_t ScaledLength(double from, double scale) {
  const double length = from * scale;
  return ToLength(length < 0x1p24 ? static_cast<float>(length) : length);
}

std::vector<AxisChange> Resize::Changes(const NodeInputs& in) const {
  Builder& builder = in.builder;
  const Value x = in[kImage];
  const Dims axes = axes_.empty() ? AllAxes(x) : axes_;
  AxisMask(builder, axes, x.rank());
  // Exporters write an empty tensor for an input that they leave out.
  const auto is_given = [&](ResizeInput input) { return in.has(input) && in[input].size() > 0; };
  const bool by_sizes = is_given(kSizes);
  if (by_sizes == is_given(kScales)) builder.Invalid("it needs one of 'scales' and 'sizes'");
  if (!builder.ok()) return {};
  const Tensor& list = in.known[by_sizes ? kSizes : kScales];
  if (list.shape() != Dims{std::ssize(axes)} || IsFloat(list.dtype()) == by_sizes) {
    builder.Invalid(by_sizes ? "'sizes' must be integers" : "'scales' must be floats", ", ",
                    axes.size(), " of them, not ", ToString(list.type()));
  }
  if (crops() && in[kRegion].shape() != Dims{2 * std::ssize(axes)}) {
    builder.Invalid("'roi' must have shape [", 2 * axes.size(), "], not ",
                    ToString(in[kRegion].shape()));
  }

  std::vector<AxisChange> changes;
  for (int i = 0; i < std::ssize(axes) && builder.ok(); ++i) {
    const int axis = NormalizeAxis(builder, axes[i], x.rank());
    const auto from = static_cast<double>(x.shape()[axis]);
    const double stated = list.DoubleAt(i);
    AxisChange change = {axis, i, x.shape()[axis], x.shape()[axis], stated};
    if (!std::isfinite(stated) || (by_sizes ? stated < 0 : stated <= 0)) {
      builder.Invalid("a ", by_sizes ? "size" : "scale", " cannot be ", stated);
    } else if (by_sizes) {
      change.to = ToLength(stated);
      change.denominator = std::max(from, 1.0);
    } else if (stated != 1) {
      change.to = ScaledLength(from, stated);
    }
    changes.push_back(change);
  }
  if (by_sizes) KeepAspectRatio(changes);
  return changes;
}

// Where on the input's axis each element of the output lies, in float64.
Value Resize::Places(const NodeInputs& in, const AxisChange& change) const {
  const Value index = Ramp(in.builder, DType::kFloat64, change.to);
  const auto from = static_cast<double>(change.from);
  const auto to = static_cast<double>(change.to);
  const auto unscaled = [&](Value place) { return place * change.denominator / change.numerator; };
  const auto corner_to_corner = [&] { return index * (from - 1) / std::max(to - 1, 1.0); };
  if (crops()) {
    const Value ends = Reshape(Cast(in[kRegion], DType::kFloat64), {2, in[kRegion].size() / 2});
    const auto end = [&](int which) {
      return Reshape(Slice(Slice(ends, 0, which, 1), 1, change.listed, 1), {1});
    };
    const Value along = change.to > 1 ? corner_to_corner() : index + (from - 1) / 2;
    return end(0) * (from - 1) + (end(1) - end(0)) * along;
  }
  if (mapping_ == "align_corners") return corner_to_corner();
  if (mapping_ == "asymmetric") return unscaled(index);
  if (mapping_ == "tf_half_pixel_for_nn") return unscaled(index + 0.5);
  if (mapping_ == "pytorch_half_pixel" && change.to == 1) return index;
  const double centering = mapping_ == "half_pixel_symmetric" ? from - to / change.scale() : 0;
  return unscaled(index + 0.5) + (centering - 1) / 2;
}

Value Resize::Nearest(Value places, const AxisChange& change) const {
  if (rounding_ == "round_prefer_floor") return Ceil(places - 0.5);
  if (rounding_ == "round_prefer_ceil") return Floor(places + 0.5);
  const bool down = rounding_ == "by_direction" ? change.scale() >= 1 : rounding_ == "floor";
  return down ? Floor(places) : Ceil(places);
}

Value Resize::Resample(Value x, Value places, const AxisChange& change) const {
  if (filter_.kind == Filter::Kind::kNearest) {
    const Value index = Cast(Nearest(places, change), DType::kInt64);
    return Gather(x, Min(Max(index, 0), static_cast<double>(change.from - 1)), change.axis);
  }
  Filter filter = filter_;
  if (antialias_) filter.stretch = std::max(1 / change.scale(), 1.0);
  Taps taps = Confine(TapsAround(places, filter), change.from,
                      excludes_outside_ ? Outside::kZeros : Outside::kEdge);
  if (excludes_outside_ || filter.stretch > 1) {
    taps.weights = taps.weights / OneForZero(Sum(taps.weights, {0}));
  }
  return Interpolate(x, taps, change.axis);
}

Value Resize::operator()(const NodeInputs& in) const {
  std::vector<AxisChange> changes = Changes(in);
  TensorType type = in[kImage].type();
  for (const AxisChange& change : changes) {
    if (change.from == 0 && change.to > 0) in.builder.Invalid("an empty axis cannot grow");
    type.shape[change.axis] = change.to;
  }
  const Value zeros = Full(in.builder, type, 0);
  if (!in.builder.ok() || zeros.size() == 0) return zeros;

  // Shrinking comes first, and then the last axis, whose gather is the slowest for each element.
  std::ranges::sort(changes, {}, [](const AxisChange& change) {
    return change.to < change.from ? std::pair(0, change.axis) : std::pair(1, -change.axis);
  });
  const bool copies = filter_.kind == Filter::Kind::kNearest;
  Value y = copies ? in[kImage] : Cast(in[kImage], InterpolationDType(type.dtype));
  Value inside = in.builder.Scalar(DType::kBool, 1);
  for (const AxisChange& change : changes) {
    if (change.to == change.from && change.scale() == 1 && !crops()) continue;
    const Value places = Places(in, change);
    y = Resample(y, places, change);
    if (!crops()) continue;
    Dims along(type.rank() - change.axis, 1);
    along[0] = change.to;
    const Value fits = LessEqual(places, static_cast<double>(change.from - 1));
    inside = And(inside, Reshape(And(LessEqual(0, places), fits), along));
  }
  if (!copies) y = FromInterpolated(y, type.dtype);
  if (!crops()) return y;
  return Select(inside, y, Cast(in.builder.Scalar(DType::kFloat64, fill_), type.dtype));
}

// Inputs in the order that Resize has had since opset 11.
const Operator kResize = {.name = "Resize",
                          .read = [](NodeReader& node) { return Lowering(Resize(node)); },
                          .inputs = {1, 4},
                          .known_inputs = {kScales, kSizes},
                          .fixed_inputs = {kRegion, kScales}};

absl::Status ExpandResize(const OnnxNode& node, UniqueNames& /*names*/,
                          std::vector<OnnxNode>& nodes) {
  OnnxNode& resize = nodes.emplace_back(node);
  resize.op = &kResize;
  if (node.op->name == "Upsample") resize.opset = 9;
  if (resize.opset >= 11) return absl::OkStatus();
  GW_RETURN_IF_ERROR(CheckArity("input", node.inputs, {2}));
  resize.inputs.insert(resize.inputs.begin() + kRegion, "");
  return absl::OkStatus();
}

}  // namespace

std::vector<Operator> ResizeOperators() {
  return {
      {.name = "Resize",
       .inputs = {1, 4},
       .expand = ExpandResize,
       .note = "`scales` has no derivative. Integers are interpolated and then rounded."},
      {.name = "Upsample", .inputs = {2}, .expand = ExpandResize},
  };
}

}  // namespace gradwire
