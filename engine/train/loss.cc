#include "engine/train/loss.h"

#include "engine/program/ops.h"

namespace gradwire {
namespace {

Value MeanOfAll(Value x) { return Reshape(Mean(x, AllAxes(x)), {}); }

Dims WithoutTrailingOnes(Dims shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

// Targets come as [N] and as [N, 1]. Any other difference is refused: broadcasting it away would
// train on the wrong loss without a word.
Value Conform(const Loss& loss, Value target, Value prediction, const Dims& shape, bool dtype_fits,
              absl::string_view dtype) {
  if (dtype_fits && WithoutTrailingOnes(target.shape()) == WithoutTrailingOnes(shape)) {
    return Reshape(target, shape);
  }
  return target.builder().Invalid("a batch of '", loss.tensor, "' is ", ToString(prediction.type()),
                                  ", so one of the target '", loss.target, "' must be ", dtype,
                                  ToString(shape), ", not ", ToString(target.type()));
}

}  // namespace

Value BatchLoss(const Loss& loss, ValueSpan values) {
  const Value given = values[0];
  Builder& builder = given.builder();
  builder.set_origin(
      std::make_shared<const std::string>(absl::StrCat("target '", loss.target, "'")));
  if (!IsFloat(given.dtype())) {
    return builder.Invalid("a loss needs floating-point numbers, but '", loss.tensor, "' is ",
                           Name(given.dtype()));
  }
  const Value prediction = Widened(given);
  if (loss.kind == Loss::Kind::kTensor) {
    if (given.size() == 1) return Reshape(prediction, {});
    return builder.Invalid("the loss '", loss.tensor, "' must be a scalar, with one element, not ",
                           ToString(given.type()));
  }

  const Value target = values[1];
  const auto like_prediction = [&] {
    const bool fits = target.dtype() == given.dtype();
    return Cast(Conform(loss, target, given, given.shape(), fits, Name(given.dtype())),
                prediction.dtype());
  };
  if (loss.kind == Loss::Kind::kMeanSquaredError) {
    const Value error = prediction - like_prediction();
    return MeanOfAll(error * error);
  }
  if (given.rank() == 0 || given.shape().back() < 2) {
    return builder.Invalid("cross-entropy needs two or more classes on the last axis, but '",
                           loss.tensor, "' is ", ToString(given.type()));
  }
  if (IsFloat(target.dtype()) && target.shape() == given.shape()) {
    return -MeanOfAll(Sum(ZeroMul(like_prediction(), LogSoftmax(prediction, -1)), {-1}));
  }
  const Dims rows(given.shape().begin(), given.shape().end() - 1);
  return MeanOfAll(CrossEntropy(
      prediction, Conform(loss, target, given, rows, IsInteger(target.dtype()), "integer")));
}

}  // namespace gradwire
