// Normalisations that keep no running statistics.
#include <algorithm>

#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/layer_common.h"
#include "engine/program/layer.h"
#include "engine/program/window.h"

namespace gradwire {
namespace {

// The least precision of the statistics, which are never computed below float32.
DType ReadStashType(NodeReader& node) {
  return ReadFloatType(node, "stash_type").value_or(DType::kFloat32);
}

Value NormalizeAs(DType stash, Value x, int64_t first_axis, Normalization normalization) {
  const Value wide = stash == DType::kFloat64 ? Cast(x, stash) : x;
  return Cast(Normalize(wide, first_axis, normalization), x.dtype());
}

Lowering ReadLayerNormalization(NodeReader& node) {
  const int64_t axis = node.Int("axis", -1);
  const Normalization normalization{.epsilon = node.Float("epsilon", 1e-5F)};
  const DType stash = ReadStashType(node);
  return [=, has_statistics = node.output_count() > 1](const NodeInputs& in) -> Lowered {
    const Value x = in[0];
    const Value y = NormalizeAs(stash, x, axis, normalization) * BroadcastTo(in[1], x.shape()) +
                    BroadcastTo(InputOr(in, 2, 0), x.shape());
    if (!has_statistics) return y;
    Dims axes = AllAxes(x);
    axes.erase(axes.begin(), axes.begin() + NormalizeAxis(in.builder, axis, x.rank()));
    const RowStatistics statistics = StatisticsOf(Widened(x), axes, normalization);
    return Values{y, Cast(statistics.mean, stash), Cast(statistics.inverse_deviation, stash)};
  };
}

// The result has the dtype of the scale.
Lowering ReadRmsNormalization(NodeReader& node) {
  const int64_t axis = node.Int("axis", -1);
  const Normalization normalization{.centred = false, .epsilon = node.Float("epsilon", 1e-5F)};
  const DType stash = ReadStashType(node);
  return [=](const NodeInputs& in) {
    if (!IsFloat(in[1].dtype())) {
      return in.builder.Invalid("scale must be floating-point, not ", Name(in[1].dtype()));
    }
    const Value x = in[0].dtype() == in[1].dtype() ? in[0] : Widened(in[0]);
    return Cast(NormalizeAs(stash, x, axis, normalization), in[1].dtype()) *
           BroadcastTo(in[1], x.shape());
  };
}

bool RequireChannels(Value x) {
  if (x.rank() < 2) x.builder().Invalid("the input must have rank 2 or more, not ", x.rank());
  return x.builder().ok();
}

// Normalises each of `groups` runs of channels, then scales and shifts each of `scaled` runs.
Value NormalizeChannels(const NodeInputs& in, int64_t groups, int64_t scaled, DType stash,
                        double epsilon) {
  const Value x = in[0];
  if (!RequireShape(in, 1, "scale", {scaled}) || !RequireShape(in, 2, "bias", {scaled})) return x;
  if (x.size() == 0) return x;
  const int64_t batch = x.shape()[0];
  const auto in_runs = [&](Value all, int64_t runs) {
    return Reshape(all, {batch, runs, x.size() / batch / runs});
  };
  const Value y = in_runs(NormalizeAs(stash, in_runs(x, groups), 2, {.epsilon = epsilon}), scaled);
  return Reshape(y * Reshape(in[1], {scaled, 1}) + Reshape(in[2], {scaled, 1}), x.shape());
}

Lowering ReadInstanceNormalization(NodeReader& node) {
  return [epsilon = node.Float("epsilon", 1e-5F)](const NodeInputs& in) {
    if (!RequireChannels(in[0])) return in[0];
    const int64_t channels = in[0].shape()[1];
    return NormalizeChannels(in, channels, channels, DType::kFloat32, epsilon);
  };
}

// Before opset 21, a whole group shares one scale and one bias.
Lowering ReadGroupNormalization(NodeReader& node) {
  const int64_t groups = RequiredSize(node, "num_groups");
  const double epsilon = node.Float("epsilon", 1e-5F);
  const bool per_channel = node.opset() >= 21;
  const DType stash = per_channel ? ReadStashType(node) : DType::kFloat32;
  return [=](const NodeInputs& in) {
    if (!RequireChannels(in[0])) return in[0];
    const int64_t channels = in[0].shape()[1];
    if (channels % groups != 0) {
      return in.builder.Invalid(channels, " channels do not split into ", groups, " groups");
    }
    return NormalizeChannels(in, groups, per_channel ? channels : groups, stash, epsilon);
  };
}

// A slice of zeros stays as it is.
Lowering ReadLpNormalization(NodeReader& node) {
  const int64_t axis = node.Int("axis", -1);
  const int64_t p = node.Int("p", 2);
  if (p != 1 && p != 2) node.Invalid("attribute 'p' must be 1 or 2, not ", p);
  return [=](const NodeInputs& in) {
    const Value wide = Widened(in[0]);
    // The result does not depend on this divisor, which keeps the powers in range.
    const Value largest = StopGradient(Reduce(Op::kReduceMax, Abs(wide), {axis}));
    const Value x =
        wide / OneForZero(Select(Less(largest, kInfinity), largest, ScalarLike(wide, 1)));
    const Value powers = OneForZero(Sum(p == 1 ? Abs(x) : x * x, {axis}));
    return Cast(x / (p == 1 ? powers : Sqrt(powers)), in[0].dtype());
  };
}

Lowering ReadMeanVarianceNormalization(NodeReader& node) {
  const Dims stated_axes = node.Optional<Dims>("axes").value_or(Dims{0, 2, 3});
  const double epsilon = node.opset() >= 29 ? node.Float("epsilon", 1e-9F) : 1e-9F;
  return [=](const NodeInputs& in) {
    const Value x = Widened(in[0]);
    const Dims axes = stated_axes.empty() ? AllAxes(x) : stated_axes;
    const Value centred = x - Mean(x, axes);
    return Cast(centred / (Sqrt(Mean(centred * centred, axes)) + epsilon), in[0].dtype());
  };
}

// For each channel, the sum from `before` channels back to `after` channels on.
Value SumOfNeighbours(Value x, int64_t before, int64_t after) {
  const int64_t channels = x.shape()[1];
  before = std::min(before, channels - 1);
  after = std::min(after, channels - 1);
  const Value lines = Reshape(x, {x.shape()[0], channels, x.size() / x.shape()[0] / channels});
  const Window window{{{.size = before + after + 1, .pad_before = before, .pad_after = after}}};
  return Reshape(ChannelsLast(SumPool(ChannelsFirst(lines), window)), x.shape());
}

Lowering ReadLrn(NodeReader& node) {
  const int64_t size = RequiredSize(node, "size");
  const double alpha = node.Float("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = node.Float("beta", 0.75F);
  const double bias = node.Float("bias", 1);
  return [=](const NodeInputs& in) {
    if (!RequireChannels(in[0]) || in[0].size() == 0) return in[0];
    const Value x = Widened(in[0]);
    const Value squares = SumOfNeighbours(x * x, (size - 1) / 2, size / 2);
    return Cast(x / Pow(bias + alpha * squares, beta), in[0].dtype());
  };
}

}  // namespace

std::vector<Operator> NormalizationOperators() {
  constexpr Takes kFloats = Takes::kFloats;
  return {
      {.name = "GroupNormalization",
       .read = ReadGroupNormalization,
       .inputs = {3},
       .takes = kFloats,
       .weight_inputs = {1, 2}},
      {.name = "InstanceNormalization",
       .read = ReadInstanceNormalization,
       .inputs = {3},
       .takes = kFloats,
       .weight_inputs = {1, 2}},
      {.name = "LRN", .read = ReadLrn, .takes = kFloats},
      {.name = "LayerNormalization",
       .read = ReadLayerNormalization,
       .inputs = {2, 3},
       .outputs = {1, 3},
       .takes = kFloats,
       .weight_inputs = {1, 2}},
      {.name = "LpNormalization", .read = ReadLpNormalization, .takes = kFloats},
      {.name = "MeanVarianceNormalization",
       .read = ReadMeanVarianceNormalization,
       .takes = kFloats},
      {.name = "RMSNormalization",
       .read = ReadRmsNormalization,
       .inputs = {2},
       .takes = kFloats,
       .weight_inputs = {1}},
  };
}

}  // namespace gradwire
