#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "server/rpc/handlers.h"
#include "server/rpc/tensor_decoder.h"
#include "server/rpc/train_config.h"
#include "server/scheduling/training_run.h"

namespace gradwire::server {
namespace {

// At 8 bytes each, these stay well within the 4 MiB that clients accept by default.
constexpr int64_t kMaxReportedEpochs = 100'000;
constexpr auto kProgressInterval = std::chrono::milliseconds(100);
// What a gathered tensor costs beyond its elements, so that tiny chunks cannot dodge the limit.
constexpr int64_t kTensorOverheadBytes = 1024;

// What a call asks for, bound to the version that was the latest when it arrived.
struct TrainJob {
  VersionPtr version;
  TrainingRun::Setup setup;

  absl::StatusOr<DataChunk> Decode(const TensorMessages& data,
                                   std::shared_ptr<const void> request) const {
    return TensorDecoder(*version->model.graph, std::move(request))
        .Inputs(data, &setup.options.loss);
  }
};

absl::StatusOr<TrainJob> Prepare(Call& call, const std::string& name,
                                 const v1::TrainConfig& config) {
  GW_ASSIGN_OR_RETURN(ServedGraph* const graph, call.UseGraph(name));
  GW_ASSIGN_OR_RETURN(const VersionPtr version, graph->Pin(ServedGraph::kLatest));
  GW_ASSIGN_OR_RETURN(TrainOptions options, DecodeTrainConfig(config));
  // One graph's queue leaves the other half of the lane to the rest.
  const int64_t max_queue_length = CeilDiv(call.backend().limits.max_calls, 2);
  return TrainJob{version,
                  {call.backend().engine, *graph, version->lineage, std::move(options),
                   max_queue_length, call.options().stop}};
}

absl::Status Publish(Call& call, TrainingRun& run, v1::TrainResponse& response) {
  GW_ASSIGN_OR_RETURN(const TrainingRun::Published published, run.Publish());
  const std::vector<double>& losses = published.epoch_losses;
  response.set_version(published.version->number);
  response.set_parent_version(published.version->parent);
  response.set_steps(published.steps);
  response.set_loss(losses.back());
  response.mutable_epoch_losses()->Add(
      losses.end() - std::min(std::ssize(losses), kMaxReportedEpochs), losses.end());
  call.Note(absl::StrCat("trained version ", response.version(), " in ", response.steps(),
                         " steps, to loss ", response.loss()));
  return absl::OkStatus();
}

// Empty at the end of the stream.
absl::StatusOr<std::optional<DataChunk>> ReadChunk(Call& call, const TrainJob& job) {
  const std::stop_token ended = job.setup.lineage->ended();
  const auto read = call.Read<v1::StreamTrainRequest>(ended);
  if (ended.stop_requested()) return LineageEnded();
  GW_ASSIGN_OR_RETURN(const auto request, read);
  if (request == nullptr) return std::nullopt;
  if (request->chunk().data().empty()) {
    return InvalidArgument("every message after the setup must be a chunk with data");
  }
  return job.Decode(request->chunk().data(), request);
}

absl::Status FitAllChunks(Call& call, const TrainJob& job, TrainingRun& run,
                          const TrainingRun::Observer& observer) {
  // Refuses bad options now, and not after the whole upload.
  GW_RETURN_IF_ERROR(
      Trainer::Create(job.setup.engine, job.version->model, {}, job.setup.options).status());

  const int64_t max_bytes = call.backend().limits.max_train_data_bytes;
  std::vector<DataChunk> chunks;
  int64_t total_bytes = 0;
  while (true) {
    GW_ASSIGN_OR_RETURN(std::optional<DataChunk> chunk, ReadChunk(call, job));
    if (!chunk) return chunks.empty() ? absl::OkStatus() : run.Fit(chunks, observer);
    int64_t bytes = 0;
    for (const NamedTensor& data : *chunk) bytes += data.tensor.type().bytes();
    total_bytes += std::max(bytes, call.read_size()) + std::ssize(*chunk) * kTensorOverheadBytes;
    if (total_bytes > max_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the chunks take more than ", max_bytes,
                       " bytes (--max-train-data-bytes); train_each_chunk has no such limit"));
    }
    chunks.push_back(*std::move(chunk));
  }
}

absl::Status FitEachChunk(Call& call, const TrainJob& job, TrainingRun& run,
                          const TrainingRun::Observer& observer) {
  const Schedule& schedule = job.setup.options.schedule;
  if (schedule.kind == Schedule::Kind::kCosine && schedule.total_steps == 0) {
    return InvalidArgument("with train_each_chunk, a cosine schedule needs its total_steps");
  }
  while (true) {
    GW_ASSIGN_OR_RETURN(const std::optional<DataChunk> chunk, ReadChunk(call, job));
    if (!chunk) return absl::OkStatus();
    GW_RETURN_IF_ERROR(run.Fit({&*chunk, 1}, observer));
  }
}

TrainingRun::Observer ProgressReporter(Call& call) {
  using Clock = std::chrono::steady_clock;
  return [&call, due = Clock::time_point()](const TrainProgress& progress, bool epoch_end) mutable {
    if (!epoch_end && Clock::now() < due) return;
    v1::StreamTrainResponse response;
    v1::TrainProgress& report = *response.mutable_progress();
    report.set_steps(progress.steps);
    report.set_total_steps(progress.total_steps);
    report.set_epoch(progress.epoch);
    report.set_loss(progress.loss);
    report.set_epoch_end(epoch_end);
    // A failed write has stopped the call, and so the training.
    call.Write(MessageWriter(response)).IgnoreError();
    due = Clock::now() + kProgressInterval;
  };
}

}  // namespace

absl::Status Train(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::TrainRequest>());
  GW_ASSIGN_OR_RETURN(const TrainJob job, Prepare(call, request->graph(), request->config()));
  GW_ASSIGN_OR_RETURN(const DataChunk data, job.Decode(request->data(), request));
  TrainingRun run(job.setup);
  GW_RETURN_IF_ERROR(run.Fit({&data, 1}));
  v1::TrainResponse response;
  GW_RETURN_IF_ERROR(Publish(call, run, response));
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status StreamTrain(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto first, call.Read<v1::StreamTrainRequest>());
  if (first == nullptr || !first->has_setup()) {
    return InvalidArgument("the stream must start with a setup");
  }
  const v1::StreamTrainRequest::Setup& setup = first->setup();
  GW_ASSIGN_OR_RETURN(const TrainJob job, Prepare(call, setup.graph(), setup.config()));
  TrainingRun run(job.setup);
  const auto fit = setup.train_each_chunk() ? FitEachChunk : FitAllChunks;
  GW_RETURN_IF_ERROR(fit(call, job, run, ProgressReporter(call)));
  v1::StreamTrainResponse response;
  GW_RETURN_IF_ERROR(Publish(call, run, *response.mutable_result()));
  call.Reply(response);
  return absl::OkStatus();
}

}  // namespace gradwire::server
