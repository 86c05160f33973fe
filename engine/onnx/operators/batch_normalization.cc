// BatchNormalization. It is spelled out, since chains and the sums in them are fused anyway.
#include "engine/onnx/operators/batch_normalization.h"

#include <algorithm>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/window_attributes.h"

namespace gradwire {
namespace {

constexpr int64_t kTrainingModeSince = 14;  // Before that, asking for the statistics chose it.

// Of each channel of x. Its mean is shift + rest.
struct Moments {
  Value shift;
  Value shifted;  // x - shift
  Value rest;
  Value variance;
};

// Any shift gives the same function, so its derivative can be left out at every order. That saves
// the backward pass a trip through memory. The mean is the shift with which nothing cancels.
Moments MomentsOf(Value x) {
  Dims others = AllAxes(x);
  others.pop_back();
  const auto average = [&](Value terms) {
    return Reshape(Mean(terms, others), {x.shape().back()});
  };
  const Value shift = StopGradient(average(x));
  const Value shifted = x - shift;
  const Value rest = average(shifted);
  return {shift, shifted, rest, average(shifted * shifted) - rest * rest};
}

Value AsImage(Value x) { return x.rank() == 1 ? AsMatrix(x, 1) : x; }

Value Blend(Value running, Value of_batch, double momentum) {
  return running * momentum + of_batch * (1 - momentum);
}

Lowering ReadRunningStatistics(NodeReader& node) {
  return [momentum = node.Float("momentum", 0.9F)](const NodeInputs& in) -> Lowered {
    if (in[0].rank() == 0) return in.builder.Invalid("the input must have a batch axis");
    const Value x = Widened(ChannelsLast(AsImage(in[0])));
    if (!in.builder.ok() || x.size() == 0) return Values{in[1], in[2]};
    const Moments moments = MomentsOf(x);
    const int64_t per_channel = x.size() / x.shape().back();
    const auto count = static_cast<double>(per_channel);
    const auto next = [&](Value running, Value of_batch) {
      const Value blend =
          Blend(Cast(running, x.dtype()), Reshape(of_batch, running.shape()), momentum);
      return Cast(blend, running.dtype());
    };
    return Values{next(in[1], moments.shift + moments.rest),
                  next(in[2], moments.variance * (count / std::max(count - 1, 1.0)))};
  };
}

Lowering ReadBatchNormalization(NodeReader& node) {
  const double epsilon = node.Float("epsilon", 1e-5F);
  const double momentum = node.Float("momentum", 0.9F);
  if (node.opset() < 9 && !node.Flag("spatial", true)) {
    node.Fail(
        absl::UnimplementedError("statistics for each pixel (spatial = 0) are not supported"));
  }
  const bool training = ReadTrainingMode(node);
  if (node.opset() >= kTrainingModeSince && node.output_count() > (training ? 3 : 1)) {
    node.Invalid("there is one output, or up to three in training mode, not ", node.output_count());
  }
  return [=](const NodeInputs& in) -> Lowered {
    if (in[0].rank() == 0) return in.builder.Invalid("the input must have a batch axis");
    const Value image = AsImage(in[0]);
    const Value x = Widened(ChannelsLast(image));
    const int64_t channels = image.shape()[1];
    const auto input = [&](const char* name, size_t position) {
      return Cast(PerChannel(name, in[position], channels), x.dtype());
    };
    const Value scale = input("the scale", 1);
    const Value bias = input("the bias", 2);
    const Value old_mean = input("the mean", 3);
    const Value old_variance = input("the variance", 4);
    if (!in.builder.ok()) return x;

    const Moments moments =
        training ? MomentsOf(x) : Moments{old_mean, x - old_mean, ScalarLike(x, 0), old_variance};
    const Value factor = scale / Sqrt(moments.variance + epsilon);
    const Value y = moments.shifted * factor + (training ? bias - moments.rest * factor : bias);
    Values outputs = {Reshape(ChannelsFirst(Cast(y, image.dtype())), in[0].shape())};
    if (!training) return outputs;
    const Value mean = moments.shift + moments.rest;
    const Value variance = moments.variance;
    for (const Value statistic : {Blend(old_mean, mean, momentum),
                                  Blend(old_variance, variance, momentum), mean, variance}) {
      outputs.push_back(Cast(statistic, in[3].dtype()));
    }
    return outputs;
  };
}

}  // namespace

bool ReadTrainingMode(NodeReader& node) {
  return node.opset() >= kTrainingModeSince ? node.Flag("training_mode", false)
                                            : node.output_count() > 1;
}

const Operator kRunningStatistics = {
    .name = "RunningStatistics", .read = ReadRunningStatistics, .inputs = {3}, .outputs = {2}};

std::vector<Operator> BatchNormalizationOperators() {
  return {
      {.name = "BatchNormalization",
       .read = ReadBatchNormalization,
       .inputs = {5},
       .outputs = {1, 5},
       .takes = Takes::kFloats,
       .weight_inputs = {1, 2},
       .fixed_inputs = {3, 4},
       .note = "Training mode holds only in Train, and in calls that set `training`."},
  };
}

}  // namespace gradwire
