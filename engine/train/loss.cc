#include "engine/train/loss.h"

#include <algorithm>
#include <bit>

#include "engine/program/ops.h"
#include "engine/train/checks.h"

namespace gradwire {
namespace {

Value MeanOfAll(Value x) { return Reshape(Mean(x, AllAxes(x)), {}); }
Value CountOf(Value truths) { return SumTo(Cast(truths, DType::kFloat64), {}); }

Dims WithoutTrailingOnes(Dims shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

BatchScore Unclassified(Value loss) {
  return {loss, ScalarLike(loss, 1), ScalarLike(loss, 0), ScalarLike(loss, 0)};
}

// The losses that compare a prediction with a target.
class Comparison {
 public:
  Comparison(const Loss& loss, Value given, Value target)
      : loss_(loss), builder_(given.builder()), given_(given), target_(target) {}

  BatchScore Distance() const {
    const Value error =
        Widened(given_) -
        Widened(Target(given_.shape(), target_.dtype() == given_.dtype(), Name(given_.dtype())));
    if (loss_.kind == Loss::Kind::kMeanSquaredError) return Unclassified(MeanOfAll(error * error));
    const Value size = Abs(error);
    if (loss_.kind == Loss::Kind::kL1) return Unclassified(MeanOfAll(size));
    return Unclassified(MeanOfAll(Select(Less(size, loss_.delta), 0.5 * error * error,
                                         loss_.delta * (size - loss_.delta / 2))));
  }

  BatchScore Binary() const {
    const Value logits = Widened(given_);
    const Value positive = Cast(Target(given_.shape(), true, ""), logits.dtype());
    const bool one_weight = loss_.weights.size() == 1 || logits.rank() == 0;
    const Value weights = Weights(one_weight ? 1 : logits.shape().back());
    const Value terms = ZeroMul(weights * positive, Apply(Op::kSoftplus, {-logits})) +
                        ZeroMul(1 - positive, Apply(Op::kSoftplus, {logits}));
    return Classified(MeanOfAll(terms), Equal(Less(0, logits), Less(0.5, positive)));
  }

  BatchScore MultiClass() const {
    const Value logits = ClassesLast(Widened(given_));
    if (builder_.ok() && logits.shape().back() < 2) {
      builder_.Invalid("cross-entropy needs two or more classes on axis ", loss_.class_axis,
                       ", but '", loss_.tensor, "' is ", ToString(given_.type()));
    }
    if (!builder_.ok()) return Unclassified(Placeholder(logits));
    if (IsFloat(target_.dtype()) && target_.shape() == given_.shape()) {
      return OfProbabilities(logits, ClassesLast(Cast(target_, logits.dtype())));
    }
    const Dims rows(logits.shape().begin(), logits.shape().end() - 1);
    const Value labels = Target(rows, IsInteger(target_.dtype()), "integer");
    return builder_.ok() ? OfLabels(logits, Cast(labels, DType::kInt64)) : Unclassified(labels);
  }

 private:
  // Targets come as [N] and as [N, 1]. Any other difference is refused: broadcasting it away would
  // train on the wrong loss without a word.
  Value Target(const Dims& shape, bool dtype_fits, absl::string_view dtype) const {
    if (dtype_fits && WithoutTrailingOnes(target_.shape()) == WithoutTrailingOnes(shape)) {
      return Reshape(target_, shape);
    }
    return builder_.Invalid("a batch of '", loss_.tensor, "' is ", ToString(given_.type()),
                            ", so one of the target '", loss_.target, "' must be ", dtype,
                            ToString(shape), ", not ", ToString(target_.type()));
  }

  Value Weights(int64_t count) const {
    const DType dtype = Widened(given_.dtype());
    if (loss_.weights.empty()) return builder_.Scalar(dtype, 1);
    if (std::ssize(loss_.weights) != count) {
      return builder_.Invalid("the loss has ", loss_.weights.size(), " weights, but '",
                              loss_.tensor, "' has ", count, " classes");
    }
    return Cast(builder_.Constant(Tensor::Of<double>({count}, loss_.weights)), dtype);
  }

  Value ClassesLast(Value x) const {
    const int axis = NormalizeAxis(builder_, loss_.class_axis, x.rank());
    if (!builder_.ok()) return Placeholder(x);
    Dims order = AllAxes(x);
    std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
    return Transpose(x, order);
  }

  BatchScore Classified(Value loss, Value is_right) const {
    return {loss, ScalarLike(loss, 1), CountOf(is_right),
            builder_.Scalar(DType::kFloat64, static_cast<double>(is_right.size()))};
  }

  BatchScore OfProbabilities(Value logits, Value probabilities) const {
    const int64_t classes = logits.shape().back();
    const Value smoothed =
        probabilities * (1 - loss_.smoothing) + loss_.smoothing / static_cast<double>(classes);
    return Classified(
        -MeanOfAll(Sum(ZeroMul(smoothed * Weights(classes), LogSoftmax(logits, -1)), {-1})),
        Equal(ArgMax(logits, -1), ArgMax(probabilities, -1)));
  }

  BatchScore OfLabels(Value logits, Value labels) const {
    const Value counts =
        loss_.ignored_label
            ? Not(Equal(labels, builder_.Constant(Tensor::Of<int64_t>({}, {*loss_.ignored_label}))))
            : Full(builder_, {DType::kBool, labels.shape()}, 1);
    const auto counted = [&](Value x) {
      return loss_.ignored_label ? Select(counts, x, ScalarLike(x, 0)) : x;
    };
    const Value weights = Weights(logits.shape().back());
    const Value row_weights = loss_.weights.empty() ? weights : Gather(weights, counted(labels), 0);
    Value terms = row_weights * CrossEntropy(logits, counted(labels));
    if (loss_.smoothing != 0) {
      const Value spread = Mean(ZeroMul(weights, LogSoftmax(logits, -1)), {-1});
      terms = (1 - loss_.smoothing) * terms - loss_.smoothing * Reshape(spread, labels.shape());
    }
    BatchScore score{.loss = MeanOfAll(counted(terms)), .share = ScalarLike(terms, 1)};
    if (loss_.ignored_label || !loss_.weights.empty()) {
      score.share = MeanOfAll(counted(row_weights));
      score.loss = score.loss / Select(Less(0, score.share), score.share, ScalarLike(terms, 1));
    }
    score.right = CountOf(And(counts, Equal(Reshape(ArgMax(logits, -1), labels.shape()), labels)));
    score.targets = CountOf(counts);
    return score;
  }

  const Loss& loss_;
  Builder& builder_;
  Value given_;
  Value target_;
};

}  // namespace

absl::Status CheckLoss(const Loss& loss) {
  if (loss.tensor.empty()) return InvalidArgument("the loss names no tensor");
  if (loss.kind != Loss::Kind::kTensor && loss.target.empty()) {
    return InvalidArgument("the loss names no target");
  }
  for (const double weight : loss.weights) {
    GW_RETURN_IF_ERROR(CheckNotNegative("each of the loss's weights", weight));
  }
  if (std::isnan(loss.smoothing) || loss.smoothing < 0 || loss.smoothing > 1) {
    return InvalidArgument("smoothing must be from 0 to 1, but is ", loss.smoothing);
  }
  if (loss.delta > 0 && std::isfinite(loss.delta)) return absl::OkStatus();
  return InvalidArgument("delta must be finite and above 0, but is ", loss.delta);
}

absl::Status CheckTarget(const Loss& loss, const Tensor& target) {
  if (loss.kind != Loss::Kind::kBinaryCrossEntropy) return absl::OkStatus();
  for (int64_t i = 0; i < target.size(); ++i) {
    const double value = target.DoubleAt(i);
    if (value >= 0 && value <= 1) continue;
    return InvalidArgument("binary cross-entropy takes targets from 0 to 1, but '", loss.target,
                           "' holds ", value);
  }
  return absl::OkStatus();
}

BatchScore ScoreBatch(const Loss& loss, ValueSpan values) {
  const Value given = values[0];
  Builder& builder = given.builder();
  builder.set_origin(
      std::make_shared<const std::string>(absl::StrCat("target '", loss.target, "'")));
  if (!IsFloat(given.dtype())) {
    return Unclassified(builder.Invalid("a loss needs floating-point numbers, but '", loss.tensor,
                                        "' is ", Name(given.dtype())));
  }
  if (loss.kind == Loss::Kind::kTensor) {
    if (given.size() == 1) return Unclassified(Reshape(Widened(given), {}));
    return Unclassified(builder.Invalid("the loss '", loss.tensor,
                                        "' must be a scalar, with one element, not ",
                                        ToString(given.type())));
  }
  const Comparison comparison(loss, given, values[1]);
  if (loss.kind == Loss::Kind::kCrossEntropy) return comparison.MultiClass();
  return loss.classifies() ? comparison.Binary() : comparison.Distance();
}

void AddToKey(const Loss& loss, CacheKey& key) {
  key.Add(static_cast<int>(loss.kind));
  key.Add(loss.tensor);
  key.Add(loss.target);
  key.Add(loss.class_axis);
  key.Add(loss.ignored_label ? Dims{*loss.ignored_label} : Dims{});
  key.Add(std::ssize(loss.weights));
  for (const double number : loss.weights) key.Add(std::bit_cast<int64_t>(number));
  for (const double number : {loss.delta, loss.smoothing}) key.Add(std::bit_cast<int64_t>(number));
}

}  // namespace gradwire
