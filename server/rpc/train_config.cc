#include "server/rpc/train_config.h"

#include "engine/tensor/status.h"

namespace gradwire::server {
namespace {

absl::StatusOr<Loss> DecodeLoss(const v1::Loss& loss) {
  using enum Loss::Kind;
  switch (loss.kind_case()) {
    case v1::Loss::kTensor:
      return Loss{kTensor, loss.tensor()};
    case v1::Loss::kMeanSquaredError:
      return Loss{kMeanSquaredError, loss.mean_squared_error().prediction(),
                  loss.mean_squared_error().target()};
    case v1::Loss::kCrossEntropy:
      return Loss{kCrossEntropy, loss.cross_entropy().logits(), loss.cross_entropy().target()};
    case v1::Loss::KIND_NOT_SET:
      break;
  }
  return InvalidArgument("config.loss needs one of tensor, mean_squared_error and cross_entropy");
}

Sgd DecodeRule(const v1::Optimizer::Sgd& message) {
  Sgd sgd;
  if (message.has_momentum()) sgd.momentum = message.momentum();
  if (message.has_nesterov()) sgd.nesterov = message.nesterov();
  return sgd;
}

Adam DecodeRule(const v1::Optimizer::Adam& message) {
  Adam adam;
  if (message.has_beta1()) adam.beta1 = message.beta1();
  if (message.has_beta2()) adam.beta2 = message.beta2();
  if (message.has_epsilon()) adam.epsilon = message.epsilon();
  return adam;
}

Optimizer DecodeOptimizer(const v1::Optimizer& message) {
  Optimizer optimizer;
  if (message.has_sgd()) optimizer.rule = DecodeRule(message.sgd());
  if (message.has_adam()) optimizer.rule = DecodeRule(message.adam());
  if (message.has_learning_rate()) optimizer.learning_rate = message.learning_rate();
  if (message.has_weight_decay()) optimizer.weight_decay = message.weight_decay();
  return optimizer;
}

}  // namespace

absl::StatusOr<TrainOptions> DecodeTrainConfig(const v1::TrainConfig& config) {
  TrainOptions options;
  GW_ASSIGN_OR_RETURN(options.loss, DecodeLoss(config.loss()));
  options.optimizer = DecodeOptimizer(config.optimizer());
  if (config.schedule().has_cosine()) {
    options.schedule = {Schedule::Kind::kCosine, config.schedule().cosine().total_steps()};
  }
  options.trainable.assign(config.trainable().begin(), config.trainable().end());
  if (config.has_epochs()) options.epochs = config.epochs();
  options.batch_size = config.batch_size();
  if (config.has_shuffle()) options.shuffle = config.shuffle();
  options.seed = config.seed();
  return options;
}

}  // namespace gradwire::server
