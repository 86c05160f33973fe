#include "engine/train/trainer.h"

#include <algorithm>
#include <cmath>

#include "engine/train/batches.h"
#include "engine/train/loss.h"
#include "engine/train/row_trial.h"
#include "engine/train/schedule.h"
#include "engine/train/working_copy.h"

namespace gradwire {
namespace {

// The graph hashes it, so it need only differ between batches, and between the runs of nearby
// seeds.
uint64_t BatchKey(uint64_t seed, int64_t step, int64_t batch_in_step) {
  constexpr uint64_t kLargeOdd = 0xd1342543de82ef95;
  return (seed + (static_cast<uint64_t>(batch_in_step) << 32)) * kLargeOdd +
         static_cast<uint64_t>(step);
}

// Some data in batches, with the plans for them: an epoch has full ones and at most one short one.
struct Pass {
  Batches batches;
  int workers = 1;  // That share each batch. The plans are then for the first share.
  std::shared_ptr<const TrainStep> first;
  std::shared_ptr<const TrainStep> last;
};

// A mean of the losses of batches.
struct LossMean {
  double sum = 0;
  double weight = 0;

  double value() const { return weight > 0 ? sum / weight : 0; }
};

}  // namespace

class Trainer::Run {
 public:
  Run(Engine& engine, WorkingCopy copy, TrainCheckpoint from, TrainOptions options, Crew* crew)
      : engine_(engine),
        options_(std::move(options)),
        crew_(crew),
        copy_(std::move(copy)),
        position_(std::move(from.position)),
        best_(std::move(from.best)) {}

  absl::Status Fit(const Data& data, const std::stop_token& stop, const Observer& on_step) {
    if (options_.early_stopping && data.validation.empty()) {
      return InvalidArgument("early stopping needs validation data");
    }
    const StepKind kind = copy_.accumulates() ? StepKind::kAccumulate : StepKind::kWhole;
    GW_ASSIGN_OR_RETURN(Pass training, Prepare(data.training, kind, stop));
    std::optional<Pass> validation;
    if (!data.validation.empty()) {
      absl::StatusOr<Pass> pass = Prepare(data.validation, StepKind::kScore, stop);
      GW_RETURN_IF_ERROR(Within(pass.status(), "the validation data"));
      validation = *std::move(pass);
    }
    const int64_t accumulate = std::min(options_.accumulate, training.batches.count());
    const int64_t epoch_steps = CeilDiv(training.batches.count(), accumulate);
    TrainProgress progress{.total_steps = position_.steps - position_.fit_steps +
                                          options_.epochs * epoch_steps};
    GW_ASSIGN_OR_RETURN(const Schedule schedule, ScheduleUntil(progress.total_steps));

    for (bool resuming = true; position_.steps < progress.total_steps && !OutOfPatience();) {
      const int64_t step = position_.fit_steps % epoch_steps;
      if (options_.shuffle && (std::exchange(resuming, false) || step == 0)) {
        training.batches.Shuffle(options_.seed, copy_.steps() - step);
      }
      const int64_t end = std::min((step + 1) * accumulate, training.batches.count());
      const double rate =
          RateScale(schedule, schedule.cumulative ? copy_.steps() : position_.steps);
      GW_ASSIGN_OR_RETURN(progress.step_loss, Step(training, step * accumulate, end, rate, stop));
      progress.steps = ++position_.steps;
      progress.epoch = position_.fit_steps++ / epoch_steps;
      progress.epoch_end = step + 1 == epoch_steps;
      progress.score = {LossMean{position_.loss_sum, position_.weight_sum}.value()};
      if (progress.epoch_end) GW_RETURN_IF_ERROR(EndEpoch(validation, progress, stop));
      if (on_step) GW_RETURN_IF_ERROR(on_step(progress));
    }
    position_.fit_steps = 0;
    return absl::OkStatus();
  }

  const TrainPosition& position() const { return position_; }
  const std::optional<Trained>& best() const { return best_; }
  absl::StatusOr<Trained> Snapshot() { return copy_.Snapshot(); }

 private:
  // Everything is checked before the first step.
  absl::StatusOr<Pass> Prepare(absl::Span<const DataChunk> chunks, StepKind kind,
                               const std::stop_token& stop) const {
    const Model& model = copy_.model();
    GW_ASSIGN_OR_RETURN(Batches batches,
                        Batches::Create(*model.graph, chunks, options_.batch_size));
    Pass pass{std::move(batches)};
    if (crew_ != nullptr && kind != StepKind::kScore && pass.batches.is_divisible() &&
        RowsStandApart(engine_, model, options_.loss.tensor, pass.batches, 1 + crew_->size(),
                       stop)) {
      pass.workers += crew_->size();
    }
    const auto plan_for = [&](int64_t index) -> absl::StatusOr<std::shared_ptr<const TrainStep>> {
      GW_ASSIGN_OR_RETURN(const auto shares, pass.batches.LoadShares(index, pass.workers));
      return copy_.Prepare(kind, shares[0].data, stop);
    };
    GW_ASSIGN_OR_RETURN(pass.first, plan_for(0));
    pass.last = pass.first;
    const int64_t last = pass.batches.count() - 1;
    if (pass.batches.RowsIn(last) != pass.batches.RowsIn(0)) {
      GW_ASSIGN_OR_RETURN(pass.last, plan_for(last));
    }
    for (const DataChunk& chunk : chunks) {
      const auto target = std::ranges::find(chunk, options_.loss.target, &NamedTensor::name);
      if (target != chunk.end()) GW_RETURN_IF_ERROR(CheckTarget(options_.loss, target->tensor));
    }
    return pass;
  }

  absl::StatusOr<Schedule> ScheduleUntil(int64_t total_steps) const {
    Schedule schedule = options_.schedule;
    if (schedule.kind != Schedule::Kind::kCosine || schedule.total_steps > 0) return schedule;
    if (position_.steps > position_.fit_steps) {
      return InvalidArgument("a cosine schedule over several chunks needs total_steps");
    }
    schedule.total_steps =
        total_steps + (schedule.cumulative ? copy_.steps() - position_.steps : 0);
    return schedule;
  }

  absl::Status RunBatch(Pass& pass, int64_t index, WorkingCopy::Settings settings, LossMean& mean,
                        const std::stop_token& stop) {
    const TrainStep& step = index + 1 == pass.batches.count() ? *pass.last : *pass.first;
    const auto run_here = [&](absl::Span<const NamedTensor> data, int64_t rows) {
      settings.gradient_factor = static_cast<double>(rows);
      GW_RETURN_IF_ERROR(copy_.Run(step, data, settings, stop));
      const double weight = settings.gradient_factor * copy_.score(StepLayout::kShare);
      mean.sum += copy_.score(StepLayout::kLoss) * weight;
      mean.weight += weight;
      return absl::OkStatus();
    };
    if (pass.workers == 1) {
      GW_ASSIGN_OR_RETURN(const auto batch, pass.batches.Load(index));
      GW_RETURN_IF_ERROR(run_here(batch, pass.batches.RowsIn(index)));
    } else {
      GW_ASSIGN_OR_RETURN(auto shares, pass.batches.LoadShares(index, pass.workers));
      const auto own_share = [&] { return run_here(shares[0].data, shares[0].rows); };
      GW_RETURN_IF_ERROR(RunWithCrew(shares, settings.random_key, own_share, mean));
    }
    if (std::isfinite(mean.sum)) return absl::OkStatus();
    const bool validates = step.kind == StepKind::kScore;
    return Diverged(absl::StrCat("the ", validates ? "validation " : "", "loss is not finite (",
                                 mean.sum, ") at step ", position_.steps + (validates ? 0 : 1)));
  }

  // The crew takes all shares but the first.
  absl::Status RunWithCrew(std::vector<BatchShare>& shares, uint64_t random_key,
                           absl::FunctionRef<absl::Status()> own_share, LossMean& mean) {
    for (int64_t i = 1; i < std::ssize(shares); ++i) {
      shares[i].random_key = BatchKey(random_key, 0, i);
    }
    std::vector<Tensor> sums(std::from_range, copy_.sums());
    const Tensor losses = sums.emplace_back(Tensor::Of<double>({2}, {0, 0}));
    GW_RETURN_IF_ERROR(crew_->Run(copy_.trained(), absl::MakeSpan(shares).subspan(1), own_share,
                                  absl::MakeSpan(sums)));
    mean.sum += losses.DoubleAt(0);
    mean.weight += losses.DoubleAt(1);
    return absl::OkStatus();
  }

  // Returns the loss of the batches from `first` to before `end`.
  absl::StatusOr<double> Step(Pass& pass, int64_t first, int64_t end, double rate_scale,
                              const std::stop_token& stop) {
    const int64_t number = copy_.steps() + 1;
    LossMean mean;
    for (int64_t index = first; index < end; ++index) {
      const uint64_t key = BatchKey(options_.seed, number, index - first);
      GW_RETURN_IF_ERROR(
          RunBatch(pass, index, {.rate_scale = rate_scale, .random_key = key}, mean, stop));
    }
    if (copy_.accumulates()) {
      if (apply_ == nullptr) {
        GW_ASSIGN_OR_RETURN(apply_, copy_.Prepare(StepKind::kApply, {}, stop));
      }
      const double factor = mean.weight > 0 ? 1 / mean.weight : 0;
      GW_RETURN_IF_ERROR(copy_.Run(*apply_, {}, {rate_scale, factor}, stop));
    }
    position_.loss_sum += mean.sum;
    position_.weight_sum += mean.weight;
    return mean.value();
  }

  absl::Status Validate(Pass& pass, EpochScore& score, const std::stop_token& stop) {
    LossMean loss;
    LossMean accuracy;
    for (int64_t index = 0; index < pass.batches.count(); ++index) {
      GW_RETURN_IF_ERROR(RunBatch(pass, index, {}, loss, stop));
      accuracy.sum += copy_.score(StepLayout::kRight);
      accuracy.weight += copy_.score(StepLayout::kTargets);
    }
    score.validation_loss = loss.value();
    if (options_.loss.classifies()) score.validation_accuracy = accuracy.value();
    return absl::OkStatus();
  }

  absl::Status EndEpoch(std::optional<Pass>& validation, TrainProgress& progress,
                        const std::stop_token& stop) {
    if (validation) GW_RETURN_IF_ERROR(Validate(*validation, progress.score, stop));
    position_.loss_sum = position_.weight_sum = 0;
    position_.history.push_back(progress.score);
    if (position_.history.size() > TrainPosition::kMaxHistory) position_.history.pop_front();
    if (!options_.early_stopping) return absl::OkStatus();
    std::optional<TrainPosition::Best>& best = position_.best;
    const double loss = progress.score.validation_loss.value_or(0);
    if (best && best->score.validation_loss <= loss + options_.early_stopping->min_delta) {
      return absl::OkStatus();
    }
    best = {progress.epoch, progress.steps, progress.score};
    GW_ASSIGN_OR_RETURN(best_, copy_.Snapshot());
    return absl::OkStatus();
  }

  bool OutOfPatience() const {
    const std::optional<TrainPosition::Best>& best = position_.best;
    if (!best || !options_.early_stopping) return false;
    const int64_t epoch_steps = best->steps / (best->epoch + 1);
    return (position_.steps - best->steps) / epoch_steps >= options_.early_stopping->patience;
  }

  Engine& engine_;
  TrainOptions options_;
  Crew* crew_;
  WorkingCopy copy_;
  TrainPosition position_;
  std::optional<Trained> best_;
  std::shared_ptr<const TrainStep> apply_;
};

Trainer::Trainer(std::unique_ptr<Run> run) : run_(std::move(run)) {}
Trainer::~Trainer() = default;

absl::Status Trainer::Check(const Model& model, const TrainOptions& options) {
  return SpecFor(model, options).status();
}

absl::StatusOr<std::unique_ptr<Trainer>> Trainer::Create(Engine& engine, TrainCheckpoint from,
                                                         TrainOptions options, Crew* crew) {
  GW_ASSIGN_OR_RETURN(StepSpec spec, SpecFor(from.now.model, options));
  const bool normalizes_batches =
      !options.inference_mode && from.now.model.graph->training().batch_normalizations > 0;
  if (options.loss.kind == Loss::Kind::kTensor || normalizes_batches) crew = nullptr;
  spec.accumulates = spec.accumulates || crew != nullptr;
  GW_ASSIGN_OR_RETURN(WorkingCopy copy,
                      WorkingCopy::Create(engine.runtime(), from.now, std::move(spec)));
  if (crew != nullptr) GW_RETURN_IF_ERROR(crew->Begin(from.now.model, copy.trained()));
  return std::unique_ptr<Trainer>(new Trainer(
      std::make_unique<Run>(engine, std::move(copy), std::move(from), std::move(options), crew)));
}

absl::Status Trainer::Fit(const Data& data, const std::stop_token& stop, const Observer& on_step) {
  return run_->Fit(data, stop, on_step);
}

const TrainPosition& Trainer::position() const { return run_->position(); }

absl::StatusOr<Trained> Trainer::Snapshot() { return run_->Snapshot(); }

absl::StatusOr<Trained> Trainer::Result() {
  const std::optional<Trained>& best = run_->best();
  return best ? *best : Snapshot();
}

absl::StatusOr<TrainCheckpoint> Trainer::Checkpoint() {
  GW_ASSIGN_OR_RETURN(Trained now, Snapshot());
  return TrainCheckpoint{std::move(now), position(), run_->best()};
}

}  // namespace gradwire
