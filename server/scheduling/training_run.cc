#include "server/scheduling/training_run.h"

#include <utility>

#include "engine/tensor/status.h"

namespace gradwire::server {

TrainingRun::TrainingRun(Setup setup)
    : setup_(std::move(setup)), stop_(setup_.stop, setup_.lineage->ended()) {}

absl::Status TrainingRun::Fit(absl::Span<const DataChunk> chunks, const Observer& observer) {
  if (trainer_ == nullptr) GW_RETURN_IF_ERROR(Explain(Begin()));
  const int64_t steps_before = steps_;
  return Explain(trainer_->Fit(chunks, stop_.token(), [&](const TrainProgress& progress) {
    steps_ = progress.steps;
    setup_.graph.metrics().RecordTrainingStep(progress.loss);
    if (!observer) return;
    const int64_t steps_per_epoch = (progress.total_steps - steps_before) / setup_.options.epochs;
    observer(progress, (progress.steps - steps_before) % steps_per_epoch == 0);
  }));
}

absl::StatusOr<TrainingRun::Published> TrainingRun::Publish() {
  if (trainer_ == nullptr) return InvalidArgument("no data came to train on");
  GW_ASSIGN_OR_RETURN(TrainResult result, trainer_->Finish());
  if (setup_.stop.stop_requested()) return absl::CancelledError("cancelled before publishing");
  GW_ASSIGN_OR_RETURN(VersionPtr version, setup_.graph.AddTrained(*parent_, result));
  turn_.reset();
  return Published{std::move(version), result.steps, std::move(result.epoch_losses)};
}

absl::Status TrainingRun::Begin() {
  GW_ASSIGN_OR_RETURN(turn_, setup_.lineage->turns().Wait(stop_.token(), setup_.max_queue_length));
  GW_ASSIGN_OR_RETURN(ServedGraph::Head head, setup_.graph.HeadOf(*setup_.lineage));
  parent_ = std::move(head.version);
  GW_ASSIGN_OR_RETURN(trainer_, Trainer::Create(setup_.engine, parent_->model,
                                                std::move(head.state), setup_.options));
  return absl::OkStatus();
}

absl::Status TrainingRun::Explain(const absl::Status& status) const {
  const bool ended = absl::IsCancelled(status) && setup_.lineage->ended().stop_requested();
  return ended ? LineageEnded() : status;
}

}  // namespace gradwire::server
