// Classification losses. Their inputs are scores of shape [N, classes, ...], labels of shape
// [N, ...] and, optionally, a weight for each class.
#include <optional>
#include <string>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/program/window.h"

namespace gradwire {
namespace {

// Like CrossEntropy, for scores that are logarithms of probabilities already.
Value NegativeLikelihood(Value scores, Value labels) {
  Builder& builder = scores.builder();
  // Softmax(0) - one_hot(labels) is positive but at the label. Unlike a Gather, it refuses a
  // negative label.
  const Value zeros = Full(builder, {DType::kFloat32, scores.shape()}, 0);
  const Value slope = builder.Emit(Op::kCrossEntropySlope, zeros.type(), {zeros, labels});
  const Value picked = Select(LessEqual(slope, 0), scores, ScalarLike(scores, 0));
  return -Reshape(Sum(picked, {-1}), labels.shape());
}

absl::Status CheckOperands(const NodeInputs& in) {
  const Dims& scores = in[0].shape();
  const Dims& labels = in[1].shape();
  if (scores.size() < 2 || labels.size() != scores.size() - 1) {
    return InvalidArgument("scores must have rank 2 or more, and labels one less, not ",
                           scores.size(), " and ", labels.size());
  }
  if (scores[1] == 0) return InvalidArgument("there are no classes");
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    const int64_t rows = scores[axis == 0 ? 0 : axis + 1];
    if (labels[axis] == rows) continue;
    return InvalidArgument("there are ", labels[axis], " labels for ", rows, " rows of scores");
  }
  if (!IsInteger(in[1].dtype())) {
    return InvalidArgument("labels must be integers, not ", Name(in[1].dtype()));
  }
  if (in.has(2) && in[2].shape() != Dims{scores[1]}) {
    return InvalidArgument("the weights of ", scores[1], " classes cannot have shape ",
                           ToString(in[2].shape()));
  }
  return absl::OkStatus();
}

class Loss {
 public:
  Loss(NodeReader& node, Value (*of_rows)(Value scores, Value labels))
      : of_rows_(of_rows),
        ignored_label_(node.Optional<int64_t>("ignore_index")),
        reduction_(node.Choice("reduction", {"mean", "sum", "none"})) {}

  Value operator()(const NodeInputs& in) const {
    Builder& builder = in.builder;
    if (const absl::Status status = CheckOperands(in); !status.ok()) return builder.Fail(status);
    const Value scores = ChannelsLast(in[0]);
    Value labels = Cast(in[1], DType::kInt64);
    const auto keep = [&, original = labels](Value x) {
      if (!ignored_label_) return x;
      const Value ignored = builder.Constant(Tensor::Of<int64_t>({}, {*ignored_label_}));
      return Select(Equal(original, ignored), ScalarLike(x, 0), x);
    };
    labels = keep(labels);
    const Value weights = in.has(2) ? Gather(in[2], labels, 0) : ScalarLike(scores, 1);
    const Value losses = keep(weights * of_rows_(scores, labels));
    if (reduction_ == "none") return losses;
    if (reduction_ == "sum") return Total(losses);
    if (!in.has(2) && !ignored_label_) return Reshape(Mean(losses, AllAxes(losses)), {});
    return Total(losses) / Total(keep(weights));
  }

 private:
  static Value Total(Value x) { return SumTo(x, {}); }

  Value (*of_rows_)(Value, Value);
  std::optional<int64_t> ignored_label_;
  std::string reduction_;
};

Lowering ReadNegativeLogLikelihoodLoss(NodeReader& node) { return Loss(node, NegativeLikelihood); }

Lowering ReadSoftmaxCrossEntropyLoss(NodeReader& node) {
  return [loss = Loss(node, CrossEntropy)](const NodeInputs& in) {
    return Values{loss(in), LogSoftmax(in[0], 1)};
  };
}

}  // namespace

std::vector<Operator> LossOperators() {
  return {
      {.name = "NegativeLogLikelihoodLoss",
       .read = ReadNegativeLogLikelihoodLoss,
       .inputs = {2, 3},
       .takes = Takes::kFloats,
       .fixed_inputs = {2}},
      {.name = "SoftmaxCrossEntropyLoss",
       .read = ReadSoftmaxCrossEntropyLoss,
       .inputs = {2, 3},
       .outputs = {1, 2},
       .takes = Takes::kFloats,
       .fixed_inputs = {2}},
  };
}

}  // namespace gradwire
