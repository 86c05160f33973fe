// The calls that change weights.

#include <thread>
#include <utility>

#include "client/cpp/src/rpc/codec.h"
#include "client/cpp/src/rpc/transport.h"
#include "client/cpp/src/status.h"
#include "gradwire/client.h"

namespace gradwire::client {
namespace {

using internal::Call;
using internal::Decode;
using internal::Encode;
using internal::Stream;

static_assert(static_cast<int>(StreamMode::kOnline) == v1::StreamTrainRequest::ONLINE);

void Fill(const std::string& tensor, v1::Loss& proto) { proto.set_tensor(tensor); }

void FillDistance(const auto& loss, auto& proto) {
  proto.set_prediction(loss.prediction);
  proto.set_target(loss.target);
}

void Fill(const MeanSquaredError& loss, v1::Loss& proto) {
  FillDistance(loss, *proto.mutable_mean_squared_error());
}

void Fill(const L1& loss, v1::Loss& proto) { FillDistance(loss, *proto.mutable_l1()); }

void Fill(const Huber& loss, v1::Loss& proto) {
  FillDistance(loss, *proto.mutable_huber());
  proto.mutable_huber()->set_delta(loss.delta);
}

void Fill(const BinaryCrossEntropy& loss, v1::Loss& proto) {
  v1::Loss::BinaryCrossEntropy& kind = *proto.mutable_binary_cross_entropy();
  kind.set_logits(loss.logits);
  kind.set_target(loss.target);
  kind.mutable_positive_weights()->Add(loss.positive_weights.begin(), loss.positive_weights.end());
}

void Fill(const CrossEntropy& loss, v1::Loss& proto) {
  v1::Loss::CrossEntropy& kind = *proto.mutable_cross_entropy();
  kind.set_logits(loss.logits);
  kind.set_target(loss.target);
  kind.mutable_class_weights()->Add(loss.class_weights.begin(), loss.class_weights.end());
  if (loss.ignored_label) kind.set_ignored_label(*loss.ignored_label);
  kind.set_smoothing(loss.smoothing);
  kind.set_class_axis(loss.class_axis);
}

void FillAdam(const auto& adam, v1::Optimizer::Adam& proto) {
  proto.set_beta1(adam.beta1);
  proto.set_beta2(adam.beta2);
  proto.set_epsilon(adam.epsilon);
}

void Fill(const Adam& adam, v1::Optimizer& proto) { FillAdam(adam, *proto.mutable_adam()); }
void Fill(const AdamW& adam, v1::Optimizer& proto) { FillAdam(adam, *proto.mutable_adamw()); }

void Fill(const Sgd& sgd, v1::Optimizer& proto) {
  proto.mutable_sgd()->set_momentum(sgd.momentum);
  proto.mutable_sgd()->set_nesterov(sgd.nesterov);
}

void Fill(const RmsProp& rmsprop, v1::Optimizer& proto) {
  v1::Optimizer::RmsProp& rule = *proto.mutable_rmsprop();
  rule.set_alpha(rmsprop.alpha);
  rule.set_epsilon(rmsprop.epsilon);
  rule.set_momentum(rmsprop.momentum);
  rule.set_centered(rmsprop.centered);
}

void Fill(const Adagrad& adagrad, v1::Optimizer& proto) {
  proto.mutable_adagrad()->set_epsilon(adagrad.epsilon);
  proto.mutable_adagrad()->set_learning_rate_decay(adagrad.learning_rate_decay);
}

void Fill(const Optimizer& optimizer, const Clipping& clipping, v1::Optimizer& proto) {
  std::visit(
      [&](const auto& rule) {
        proto.set_learning_rate(rule.learning_rate);
        proto.set_weight_decay(rule.weight_decay);
        Fill(rule, proto);
      },
      optimizer);
  proto.set_clip_value(clipping.value);
  proto.set_clip_norm(clipping.norm);
}

void Fill(const Schedule& schedule, v1::Schedule& proto) {
  if (const auto* cosine = std::get_if<Cosine>(&schedule.decay)) {
    proto.mutable_cosine()->set_total_steps(cosine->total_steps);
  } else if (const auto* step = std::get_if<StepDecay>(&schedule.decay)) {
    proto.mutable_step()->set_every(step->every);
    proto.mutable_step()->set_factor(step->factor);
  }
  proto.set_warmup_steps(schedule.warmup_steps);
  proto.set_cumulative(schedule.cumulative);
}

void Fill(const TrainOptions& options, v1::TrainConfig& config) {
  std::visit([&](const auto& loss) { Fill(loss, *config.mutable_loss()); }, options.loss);
  Fill(options.optimizer, options.clipping, *config.mutable_optimizer());
  Fill(options.schedule, *config.mutable_schedule());
  config.mutable_trainable()->Assign(options.trainable.begin(), options.trainable.end());
  config.mutable_frozen()->Assign(options.frozen.begin(), options.frozen.end());
  for (const Tie& tie : options.ties) {
    v1::Tie& proto = *config.add_ties();
    proto.set_leader(tie.leader);
    proto.set_follower(tie.follower);
  }
  config.set_epochs(options.epochs);
  config.set_batch_size(options.batch_size);
  config.set_accumulate(options.accumulate);
  config.set_shuffle(options.shuffle);
  config.set_seed(options.seed);
  config.set_inference_mode(options.inference_mode);
  if (options.early_stopping) {
    config.mutable_early_stopping()->set_patience(options.early_stopping->patience);
    config.mutable_early_stopping()->set_min_delta(options.early_stopping->min_delta);
  }
}

template <typename Request>
Request Guarded(const std::string& graph, const Guard& guard) {
  Request request;
  request.set_graph(graph);
  request.mutable_guard()->set_request_id(guard.request_id);
  request.mutable_guard()->set_expected_version(guard.expected_version);
  return request;
}

// A call that has ended is no failure here, as whoever reads the stream learns why.
absl::Status SendChunks(const ChunkSource& next, Stream& stream) {
  while (true) {
    BIND_OR_RETURN(chunk, next());
    if (!chunk) break;
    v1::StreamTrainRequest request;
    request.mutable_chunk()->set_validation(chunk->validation);
    request.mutable_chunk()->set_request_id(chunk->request_id);
    RETURN_IF_ERROR(Encode(chunk->data, *request.mutable_chunk()->mutable_data()));
    if (!stream.Write(request)) break;
  }
  stream.CloseWrites();
  return absl::OkStatus();
}

// Gives nothing if the call ends without a result.
std::optional<TrainResult> AwaitResult(const TrainOptions& options, Stream& stream) {
  for (v1::StreamTrainResponse response; stream.Read(response);) {
    if (response.has_result()) return Decode(response.result());
    if (response.has_progress() && options.progress &&
        !options.progress(Decode(response.progress()))) {
      stream.Abandon(absl::CancelledError("the progress function cancelled the call"));
    }
    if (response.has_published() && options.published &&
        !options.published({response.published().version(), response.published().chunks()})) {
      stream.Abandon(absl::CancelledError("the published function cancelled the call"));
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<TrainResult> Client::Train(const std::string& graph, const Tensors& data,
                                          const TrainOptions& options,
                                          const Tensors& validation_data) const {
  if (options.progress) {
    std::vector<Chunk> chunks = {{.data = data}};
    if (!validation_data.empty()) chunks.push_back({.data = validation_data, .validation = true});
    size_t sent = 0;
    return StreamTrain(
        graph, [&] { return sent < chunks.size() ? std::optional(chunks[sent++]) : std::nullopt; },
        options);
  }
  auto request = Guarded<v1::TrainRequest>(graph, options.guard);
  Fill(options, *request.mutable_config());
  RETURN_IF_ERROR(Encode(data, *request.mutable_data()));
  RETURN_IF_ERROR(Encode(validation_data, *request.mutable_validation_data()));
  BIND_OR_RETURN(response, Call<v1::TrainResponse>(endpoint_, "Train", request));
  return Decode(response);
}

absl::StatusOr<TrainResult> Client::StreamTrain(const std::string& graph, const ChunkSource& next,
                                                const TrainOptions& options,
                                                StreamMode mode) const {
  v1::StreamTrainRequest request;
  v1::StreamTrainRequest::Setup& setup = *request.mutable_setup();
  setup = Guarded<v1::StreamTrainRequest::Setup>(graph, options.guard);
  setup.set_mode(static_cast<v1::StreamTrainRequest::Mode>(mode));
  Fill(options, *setup.mutable_config());
  Stream stream(endpoint_, "StreamTrain");
  if (!stream.Write(request)) return stream.WhyEnded();

  // Cancelling on a failure keeps the server from taking part of the data for the whole.
  std::jthread sender([&] {
    if (const absl::Status sent = SendChunks(next, stream); !sent.ok()) stream.Abandon(sent);
  });
  std::optional<TrainResult> result = AwaitResult(options, stream);
  sender.join();
  if (!result) return stream.WhyEnded();
  stream.Finish().IgnoreError();  // The version is published, whatever happens to the call.
  return *std::move(result);
}

absl::StatusOr<TrainResult> Client::SetWeights(const std::string& graph, const Tensors& weights,
                                               const Guard& guard) const {
  auto request = Guarded<v1::SetWeightsRequest>(graph, guard);
  RETURN_IF_ERROR(Encode(weights, *request.mutable_weights()));
  BIND_OR_RETURN(response, Call<v1::TrainResponse>(endpoint_, "SetWeights", request));
  return Decode(response);
}

absl::StatusOr<TrainResult> Client::ApplyGradients(const std::string& graph,
                                                   const Tensors& gradients,
                                                   const Optimizer& optimizer,
                                                   const Clipping& clipping,
                                                   const Guard& guard) const {
  auto request = Guarded<v1::ApplyGradientsRequest>(graph, guard);
  Fill(optimizer, clipping, *request.mutable_optimizer());
  RETURN_IF_ERROR(Encode(gradients, *request.mutable_gradients()));
  BIND_OR_RETURN(response, Call<v1::TrainResponse>(endpoint_, "ApplyGradients", request));
  return Decode(response);
}

}  // namespace gradwire::client
