// BatchNormalization. It is spelled out, since chains and the sums in them are fused anyway.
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

Lowering ReadBatchNormalization(NodeReader& node) {
  const double epsilon = node.Float("epsilon", 1e-5F);
  const double momentum = node.Float("momentum", 0.9F);
  if (node.opset() < 9 && !node.Flag("spatial", true)) {
    node.Fail(
        absl::UnimplementedError("statistics for each pixel (spatial = 0) are not supported"));
  }
  const bool has_mode = node.opset() >= kTrainingModeSince;
  const bool training = has_mode ? node.Flag("training_mode", false) : node.output_count() > 1;
  if (has_mode && node.output_count() > (training ? 3 : 1)) {
    node.Invalid("there is one output, or up to three in training mode, not ", node.output_count());
  }
  return [=](const NodeInputs& in) -> Lowered {
    if (in[0].rank() == 0) return in.builder.Invalid("the input must have a batch axis");
    const Value image = in[0].rank() == 1 ? AsMatrix(in[0], 1) : in[0];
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
    for (const Value statistic :
         {old_mean * momentum + mean * (1 - momentum),
          old_variance * momentum + variance * (1 - momentum), mean, variance}) {
      outputs.push_back(Cast(statistic, in[3].dtype()));
    }
    return outputs;
  };
}

}  // namespace

std::vector<Operator> BatchNormalizationOperators() {
  return {
      {.name = "BatchNormalization",
       .read = ReadBatchNormalization,
       .inputs = {5},
       .outputs = {1, 5},
       .takes = Takes::kFloats,
       .weight_inputs = {1, 2},
       .fixed_inputs = {3, 4},
       .note = "In training mode, the running statistics are outputs: Train does not store them."},
  };
}

}  // namespace gradwire
