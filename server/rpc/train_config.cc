#include "server/rpc/train_config.h"

#include "engine/tensor/status.h"

namespace gradwire::server {
namespace {

// Leaves the default in `target` unless the message has that optional field.
#define GW_COPY_IF_SET(message, field, target) \
  if ((message).has_##field()) (target).field = (message).field()

Loss DecodeDistance(Loss::Kind kind, const auto& message) {
  return {kind, message.prediction(), message.target()};
}

absl::StatusOr<Loss> DecodeLoss(const v1::Loss& message) {
  using enum Loss::Kind;
  switch (message.kind_case()) {
    case v1::Loss::kTensor:
      return Loss{kTensor, message.tensor()};
    case v1::Loss::kMeanSquaredError:
      return DecodeDistance(kMeanSquaredError, message.mean_squared_error());
    case v1::Loss::kL1:
      return DecodeDistance(kL1, message.l1());
    case v1::Loss::kHuber: {
      Loss loss = DecodeDistance(kHuber, message.huber());
      GW_COPY_IF_SET(message.huber(), delta, loss);
      return loss;
    }
    case v1::Loss::kBinaryCrossEntropy: {
      const v1::Loss::BinaryCrossEntropy& binary = message.binary_cross_entropy();
      Loss loss{kBinaryCrossEntropy, binary.logits(), binary.target()};
      loss.weights.assign_range(binary.positive_weights());
      return loss;
    }
    case v1::Loss::kCrossEntropy: {
      const v1::Loss::CrossEntropy& entropy = message.cross_entropy();
      Loss loss{kCrossEntropy, entropy.logits(), entropy.target()};
      loss.weights.assign_range(entropy.class_weights());
      loss.smoothing = entropy.smoothing();
      GW_COPY_IF_SET(entropy, ignored_label, loss);
      GW_COPY_IF_SET(entropy, class_axis, loss);
      return loss;
    }
    case v1::Loss::KIND_NOT_SET:
      break;
  }
  return InvalidArgument(
      "config.loss needs one of tensor, mean_squared_error, l1, huber, binary_cross_entropy and "
      "cross_entropy");
}

Optimizer DecodeRule(const v1::Optimizer::Sgd& message) {
  Sgd sgd;
  GW_COPY_IF_SET(message, momentum, sgd);
  GW_COPY_IF_SET(message, nesterov, sgd);
  return {sgd};
}

Optimizer DecodeRule(const v1::Optimizer::Adam& message) {
  Adam adam;
  GW_COPY_IF_SET(message, beta1, adam);
  GW_COPY_IF_SET(message, beta2, adam);
  GW_COPY_IF_SET(message, epsilon, adam);
  return {adam};
}

Optimizer DecodeRule(const v1::Optimizer::RmsProp& message) {
  RmsProp rms;
  GW_COPY_IF_SET(message, alpha, rms);
  GW_COPY_IF_SET(message, epsilon, rms);
  GW_COPY_IF_SET(message, momentum, rms);
  GW_COPY_IF_SET(message, centered, rms);
  return {.rule = rms, .learning_rate = 0.01};
}

Optimizer DecodeRule(const v1::Optimizer::Adagrad& message) {
  Adagrad adagrad;
  GW_COPY_IF_SET(message, epsilon, adagrad);
  GW_COPY_IF_SET(message, learning_rate_decay, adagrad);
  return {.rule = adagrad, .learning_rate = 0.01};
}

Schedule DecodeSchedule(const v1::Schedule& message) {
  Schedule schedule{.total_steps = message.cosine().total_steps(),
                    .every = message.step().every(),
                    .warmup_steps = message.warmup_steps(),
                    .cumulative = message.cumulative()};
  if (message.has_cosine()) schedule.kind = Schedule::Kind::kCosine;
  if (message.has_step()) schedule.kind = Schedule::Kind::kStep;
  GW_COPY_IF_SET(message.step(), factor, schedule);
  return schedule;
}

}  // namespace

Optimizer DecodeOptimizer(const v1::Optimizer& message) {
  Optimizer optimizer;
  if (message.has_sgd()) optimizer = DecodeRule(message.sgd());
  if (message.has_adam()) optimizer = DecodeRule(message.adam());
  if (message.has_rmsprop()) optimizer = DecodeRule(message.rmsprop());
  if (message.has_adagrad()) optimizer = DecodeRule(message.adagrad());
  if (message.has_adamw()) {
    optimizer = DecodeRule(message.adamw());
    optimizer.weight_decay = 0.01;
    optimizer.decoupled = true;
  }
  GW_COPY_IF_SET(message, learning_rate, optimizer);
  GW_COPY_IF_SET(message, weight_decay, optimizer);
  optimizer.clip_value = message.clip_value();
  optimizer.clip_norm = message.clip_norm();
  return optimizer;
}

absl::StatusOr<TrainOptions> DecodeTrainConfig(const v1::TrainConfig& config) {
  TrainOptions options{.optimizer = DecodeOptimizer(config.optimizer()),
                       .schedule = DecodeSchedule(config.schedule()),
                       .batch_size = config.batch_size(),
                       .seed = config.seed(),
                       .inference_mode = config.inference_mode()};
  GW_ASSIGN_OR_RETURN(options.loss, DecodeLoss(config.loss()));
  options.trainable.assign_range(config.trainable());
  options.frozen.assign_range(config.frozen());
  for (const v1::Tie& tie : config.ties()) options.ties.push_back({tie.leader(), tie.follower()});
  GW_COPY_IF_SET(config, epochs, options);
  GW_COPY_IF_SET(config, accumulate, options);
  GW_COPY_IF_SET(config, shuffle, options);
  if (config.has_early_stopping()) {
    options.early_stopping = {config.early_stopping().patience(),
                              config.early_stopping().min_delta()};
  }
  return options;
}

}  // namespace gradwire::server
