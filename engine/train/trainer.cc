#include "engine/train/trainer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/program/ops.h"
#include "engine/train/batches.h"
#include "engine/train/optimizer.h"
#include "engine/train/train_step.h"

namespace gradwire {
namespace {

constexpr int64_t kMaxEpochs = 10'000'000;  // Each leaves a loss in the result.

absl::Status CheckOptions(const TrainOptions& options) {
  if (options.loss.tensor.empty()) return InvalidArgument("the loss names no tensor");
  if (options.loss.kind != Loss::Kind::kTensor && options.loss.target.empty()) {
    return InvalidArgument("the loss names no target");
  }
  if (options.epochs < 1 || options.epochs > kMaxEpochs) {
    return InvalidArgument("epochs must be from 1 to ", kMaxEpochs, ", but is ", options.epochs);
  }
  if (options.batch_size < 0)
    return InvalidArgument("batch_size is negative: ", options.batch_size);
  if (options.schedule.total_steps < 0) {
    return InvalidArgument("the schedule's total_steps is negative: ",
                           options.schedule.total_steps);
  }
  return CheckOptimizer(options.optimizer);
}

// As in PyTorch, a weight that the loss does not reach takes no step, not even of decay.
absl::StatusOr<std::vector<int32_t>> ChooseWeights(const Graph& graph,
                                                   const TrainOptions& options) {
  std::vector<bool> named(graph.weights().size());
  for (const std::string& name : options.trainable) {
    GW_ASSIGN_OR_RETURN(const int index, graph.WeightIndex(name));
    named[index] = true;
  }
  GW_ASSIGN_OR_RETURN(std::vector<int32_t> weights, WeightsBehind(graph, options.loss.tensor));
  std::erase_if(weights, [&](int32_t index) {
    return options.trainable.empty() ? !graph.weights()[index].trainable : !named[index];
  });
  if (!weights.empty()) return weights;
  return InvalidArgument("'", options.loss.tensor, "' depends on no trainable weight");
}

// The graph hashes it, so it need only differ between steps, and between the runs of nearby seeds.
uint64_t StepKey(uint64_t seed, int64_t step) {
  constexpr uint64_t kLargeOdd = 0xd1342543de82ef95;
  return seed * kLargeOdd + static_cast<uint64_t>(step);
}

absl::Status Diverged(absl::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat(
      what, ": training diverged, or the data is not finite; a lower learning rate may help"));
}

}  // namespace

class Trainer::Run {
 public:
  Run(Runtime& runtime, Model model, TrainingState state, TrainOptions options)
      : runtime_(runtime),
        options_(std::move(options)),
        spec_{model.graph, options_.loss, options_.optimizer},
        result_{std::move(model), std::move(state)} {}

  absl::Status Start() {
    GW_RETURN_IF_ERROR(CheckOptions(options_));
    GW_ASSIGN_OR_RETURN(spec_.trained, ChooseWeights(*spec_.graph, options_));
    result_.state.weights.resize(result_.model.weights.size());
    for (const int32_t index : spec_.trained) {
      GW_RETURN_IF_ERROR(AddState(result_.model.weights[index], result_.state.weights[index]));
    }
    outputs_.resize(initial_state_.size() + 1);
    return absl::OkStatus();
  }

  absl::Status Fit(absl::Span<const DataChunk> chunks, const std::stop_token& stop,
                   const std::function<void(const TrainProgress&)>& on_step) {
    GW_ASSIGN_OR_RETURN(Batches batches,
                        Batches::Create(*spec_.graph, chunks, options_.batch_size));
    const int64_t total_steps = result_.steps + options_.epochs * batches.count();
    Schedule schedule = options_.schedule;
    if (schedule.kind != Schedule::Kind::kConstant && schedule.total_steps == 0) {
      if (result_.steps > 0)
        return InvalidArgument("a schedule over several chunks needs total_steps");
      schedule.total_steps = total_steps;
    }
    // An epoch has full batches and at most one short one. Both are checked before the first step.
    std::shared_ptr<const TrainStep> steps[2];
    for (const int64_t index : {int64_t{0}, batches.count() - 1}) {
      GW_ASSIGN_OR_RETURN(const auto batch, batches.Load(index));
      GW_ASSIGN_OR_RETURN(steps[index == 0 ? 0 : 1],
                          PrepareTrainStep(runtime_, spec_, batch, stop));
    }
    for (int64_t epoch = 0; epoch < options_.epochs; ++epoch) {
      if (options_.shuffle) batches.Shuffle(options_.seed, result_.state.steps);
      double loss_sum = 0;
      double rows = 0;
      for (int64_t index = 0; index < batches.count(); ++index) {
        GW_ASSIGN_OR_RETURN(const auto batch, batches.Load(index));
        const bool is_last = index > 0 && index + 1 == batches.count();
        GW_ASSIGN_OR_RETURN(const double loss,
                            Step(*steps[is_last ? 1 : 0], batch, RateScale(schedule), stop));
        const auto batch_rows = static_cast<double>(batches.RowsIn(index));
        loss_sum += loss * batch_rows;
        rows += batch_rows;
        if (on_step) on_step({result_.steps, total_steps, epoch, loss_sum / rows});
      }
      result_.epoch_losses.push_back(loss_sum / rows);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<TrainResult> Finish() {
    if (result_.steps == 0) return InvalidArgument("there is no training data");
    auto next = outputs_.begin() + 1;
    for (const int32_t index : spec_.trained) {
      TrainingState::WeightState& state = result_.state.weights[index];
      Tensor& weight = result_.model.weights[index];
      const DType dtype = weight.dtype();
      weight = *next++;
      for (Tensor& moment : state.moments) moment = *next++;
      state.steps += result_.steps;
      if (weight.dtype() != dtype) {
        state.precise = weight;
        GW_ASSIGN_OR_RETURN(weight, Converted(weight, dtype));
      }
      GW_RETURN_IF_ERROR(CheckFinite(spec_.graph->weights()[index].name, weight));
      weight.buffer().Seal();
    }
    return std::move(result_);
  }

 private:
  // Weights with the same dtype that have taken the same number of steps.
  struct Cohort {
    int64_t steps_before;
    std::vector<Tensor> coefficients;
  };

  absl::StatusOr<Tensor> Converted(const Tensor& tensor, DType dtype) {
    const auto cast = [&](Builder& /*unused*/, ValueSpan in) { return Values{Cast(in[0], dtype)}; };
    GW_ASSIGN_OR_RETURN(
        const std::vector<Tensor> results,
        runtime_.Apply(CacheKey("cast", Name(dtype)), spec_.graph->id(), {tensor}, cast));
    return results[0];
  }

  absl::Status CheckFinite(absl::string_view name, const Tensor& weight) {
    if (weight.size() == 0) return absl::OkStatus();
    const auto extremes = [](Builder& /*unused*/, ValueSpan in) {
      return Values{Reduce(Op::kReduceMin, in[0], AllAxes(in[0])),
                    Reduce(Op::kReduceMax, in[0], AllAxes(in[0]))};
    };
    GW_ASSIGN_OR_RETURN(
        const std::vector<Tensor> range,
        runtime_.Apply(CacheKey("extremes"), spec_.graph->id(), {weight}, extremes));
    if (std::isfinite(range[0].DoubleAt(0)) && std::isfinite(range[1].DoubleAt(0)))
      return absl::OkStatus();
    return Diverged(absl::StrCat("weight '", name, "' is not finite after the last step"));
  }

  absl::Status AddState(const Tensor& weight, TrainingState::WeightState& state) {
    const TensorType type{TrainingDType(weight.dtype()), weight.shape()};
    const size_t rule = options_.optimizer.rule.index();
    if (state.rule != rule || std::ssize(state.moments) != MomentCount(options_.optimizer)) {
      GW_ASSIGN_OR_RETURN(const Tensor zeros, Tensor::Zeros(type));
      state = {rule, 0, std::vector(MomentCount(options_.optimizer), zeros), state.precise};
    }
    if (type.dtype != weight.dtype() && !state.precise) {
      GW_ASSIGN_OR_RETURN(state.precise, Converted(weight, type.dtype));
    }
    // An unsealed view: a packed copy for one step's sake would stay with the old version.
    GW_ASSIGN_OR_RETURN(
        initial_state_.emplace_back(),
        Tensor::Borrow(type, (state.precise ? state.precise : weight).bytes(), nullptr));
    initial_state_.append_range(state.moments);
    spec_.cohorts.push_back(CohortOf(type.dtype, state.steps));
    return absl::OkStatus();
  }

  int32_t CohortOf(DType dtype, int64_t steps) {
    int32_t index = 0;
    for (; index < std::ssize(cohorts_); ++index) {
      if (spec_.cohort_dtypes[index] == dtype && cohorts_[index].steps_before == steps)
        return index;
    }
    spec_.cohort_dtypes.push_back(dtype);
    Cohort& cohort = cohorts_.emplace_back(Cohort{steps, {}});
    for (const double value : StepCoefficients(options_.optimizer, 1, 1)) {
      cohort.coefficients.push_back(Tensor::Scalar(dtype, value));
    }
    return index;
  }

  double RateScale(const Schedule& schedule) const {
    if (schedule.kind == Schedule::Kind::kConstant) return 1;
    const double done =
        static_cast<double>(result_.steps) / static_cast<double>(schedule.total_steps);
    return (1 + std::cos(std::numbers::pi * std::min(done, 1.0))) / 2;
  }

  // The first step reads the model's tensors and writes new ones. Later steps update those in
  // place.
  absl::StatusOr<double> Step(const TrainStep& step, absl::Span<const NamedTensor> batch,
                              double rate_scale, const std::stop_token& stop) {
    const Tensor* const state = result_.steps == 0 ? initial_state_.data() : outputs_.data() + 1;
    ++result_.steps;
    ++result_.state.steps;
    arguments_.clear();
    for (size_t i = 0; i < initial_state_.size(); ++i) arguments_.push_back(&state[i]);
    for (Cohort& cohort : cohorts_) {
      const Coefficients values =
          StepCoefficients(options_.optimizer, rate_scale, cohort.steps_before + result_.steps);
      for (size_t i = 0; i < values.size(); ++i) {
        cohort.coefficients[i].SetDoubleAt(0, values[i]);
        arguments_.push_back(&cohort.coefficients[i]);
      }
    }
    for (const Binding binding : step.data) arguments_.push_back(&binding.Of(result_.model, batch));
    if (step.draws) {
      key_.mutable_values<uint64_t>()[0] = StepKey(options_.seed, result_.state.steps);
      arguments_.push_back(&key_);
    }
    GW_RETURN_IF_ERROR(step.plan->Run(arguments_, absl::MakeSpan(outputs_), stop));
    const double loss = outputs_.front().DoubleAt(0);
    if (std::isfinite(loss)) return loss;
    return Diverged(absl::StrCat("the loss is not finite (", loss, ") at step ", result_.steps));
  }

  Runtime& runtime_;
  TrainOptions options_;
  StepSpec spec_;
  TrainResult result_;
  std::vector<Cohort> cohorts_;
  std::vector<Tensor> initial_state_;  // Each trained weight, followed by its moments.
  std::vector<Tensor> outputs_;        // The latest step's loss, and the same after it.
  Tensor key_ = Tensor::Scalar(DType::kUint64, 0);
  std::vector<const Tensor*> arguments_;
};

Trainer::Trainer(std::unique_ptr<Run> run) : run_(std::move(run)) {}
Trainer::~Trainer() = default;

absl::StatusOr<std::unique_ptr<Trainer>> Trainer::Create(Engine& engine, Model model,
                                                         TrainingState state,
                                                         TrainOptions options) {
  auto run = std::make_unique<Run>(engine.runtime(), std::move(model), std::move(state),
                                   std::move(options));
  GW_RETURN_IF_ERROR(run->Start());
  return std::unique_ptr<Trainer>(new Trainer(std::move(run)));
}

absl::Status Trainer::Fit(absl::Span<const DataChunk> chunks, const std::stop_token& stop,
                          const std::function<void(const TrainProgress&)>& on_step) {
  return run_->Fit(chunks, stop, on_step);
}

absl::StatusOr<TrainResult> Trainer::Finish() { return run_->Finish(); }

}  // namespace gradwire
