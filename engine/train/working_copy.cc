#include "engine/train/working_copy.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/program/ops.h"
#include "engine/tensor/block_pool.h"
#include "engine/train/optimizer.h"

namespace gradwire {
namespace {

// The pages of a large one take no memory, as they are never written.
absl::StatusOr<Tensor> ReadOnlyZeros(const TensorType& type) {
  const auto bytes = static_cast<size_t>(type.bytes());
  if (type.bytes() < BlockPool::kMinBytes) return Tensor::Zeros(type);
  void* const pages = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    return absl::ResourceExhaustedError(absl::StrCat("out of memory for ", bytes, " bytes"));
  }
  return Tensor::Borrow(type, {static_cast<const char*>(pages), bytes},
                        std::shared_ptr<void>(pages, [bytes](void* all) { munmap(all, bytes); }));
}

}  // namespace

WorkingCopy::WorkingCopy(Runtime& runtime, Trained from, StepSpec spec)
    : runtime_(&runtime),
      base_(std::move(from)),
      spec_(std::move(spec)),
      layout_(spec_),
      own_(layout_.size),
      shared_(layout_.size) {}

absl::StatusOr<WorkingCopy> WorkingCopy::Create(Runtime& runtime, Trained from, StepSpec spec) {
  from.state.weights.resize(from.model.weights.size());
  WorkingCopy copy(runtime, std::move(from), std::move(spec));
  const WeightChoice& choice = copy.spec_.weights;
  for (size_t i = 0; i < choice.trained.size(); ++i) GW_RETURN_IF_ERROR(copy.Adopt(i));
  for (int32_t i = copy.layout_.statistics; const RunningStatistic& each : choice.statistics) {
    GW_RETURN_IF_ERROR(copy.Share(i++, copy.base_.model.weights[each.weight]));
  }
  // A step takes the scores as arguments that it does not read, which must not be its results.
  for (int32_t i = copy.layout_.scores; i < copy.layout_.states; ++i)
    copy.shared_[i] = copy.factor_;
  return copy;
}

absl::Status WorkingCopy::Adopt(size_t trained) {
  const int32_t index = spec_.weights.trained[trained];
  const Tensor& weight = base_.model.weights[index];
  TrainingState::WeightState& state = base_.state.weights[index];
  const TensorType type = TrainingType(weight.type());
  const std::vector<std::string> names = MomentNames(spec_.optimizer);
  if (!std::ranges::equal(state.moments, names, {}, &NamedTensor::name)) {
    GW_ASSIGN_OR_RETURN(const Tensor zeros, ReadOnlyZeros(type));
    state = {.precise = state.precise};
    for (const std::string& name : names) state.moments.push_back({name, zeros});
  }
  if (type.dtype != weight.dtype() && !state.precise) {
    GW_ASSIGN_OR_RETURN(state.precise, Converted(weight, type.dtype));
  }
  int32_t position = layout_.StateOf(trained);
  GW_RETURN_IF_ERROR(Share(position, state.precise ? state.precise : weight));
  for (const NamedTensor& moment : state.moments) shared_[++position] = moment.tensor;
  if (spec_.accumulates) {
    GW_ASSIGN_OR_RETURN(own_[trained], Tensor::Zeros(type));
  }
  spec_.cohorts.push_back(CohortOf(type.dtype, state.steps));
  return absl::OkStatus();
}

int32_t WorkingCopy::CohortOf(DType dtype, int64_t steps) {
  int32_t index = 0;
  for (; index < std::ssize(cohorts_); ++index) {
    if (spec_.cohort_dtypes[index] == dtype && cohorts_[index].steps == steps) return index;
  }
  spec_.cohort_dtypes.push_back(dtype);
  Cohort& cohort = cohorts_.emplace_back(Cohort{steps, {}});
  for (const double value : StepCoefficients(spec_.optimizer, 1, 1)) {
    cohort.coefficients.push_back(Tensor::Scalar(dtype, value));
  }
  return index;
}

// An unsealed view: a packed copy for one step's sake would stay with the model.
absl::Status WorkingCopy::Share(int32_t position, const Tensor& tensor) {
  GW_ASSIGN_OR_RETURN(shared_[position], Tensor::Borrow(tensor.type(), tensor.bytes(),
                                                        std::make_shared<Tensor>(tensor)));
  return absl::OkStatus();
}

absl::Status WorkingCopy::SetGradient(size_t trained, const Tensor& gradient) {
  GW_ASSIGN_OR_RETURN(shared_[trained], Converted(gradient, own_[trained].dtype()));
  own_[trained] = {};
  return absl::OkStatus();
}

absl::Status WorkingCopy::Run(const TrainStep& step, absl::Span<const NamedTensor> batch,
                              const Settings& settings, const std::stop_token& stop) {
  const bool updates = step.kind == StepKind::kWhole || step.kind == StepKind::kApply;
  arguments_.clear();
  for (int32_t i = 0; i < layout_.size; ++i)
    arguments_.push_back(shared_[i] ? &shared_[i] : &own_[i]);
  for (Cohort& cohort : cohorts_) {
    if (updates) {
      const Coefficients values =
          StepCoefficients(spec_.optimizer, settings.rate_scale, ++cohort.steps);
      for (size_t i = 0; i < values.size(); ++i) cohort.coefficients[i].SetDoubleAt(0, values[i]);
    }
    for (const Tensor& coefficient : cohort.coefficients) arguments_.push_back(&coefficient);
  }
  factor_.mutable_values<double>()[0] = settings.gradient_factor;
  key_.mutable_values<uint64_t>()[0] = settings.random_key;
  arguments_.insert(arguments_.end(), {&factor_, &key_});
  for (const Binding binding : step.data) arguments_.push_back(&binding.Of(base_.model, batch));

  const auto [begin, end] = layout_.WrittenBy(step.kind);
  GW_RETURN_IF_ERROR(
      step.plan->Run(arguments_, absl::MakeSpan(own_).subspan(begin, end - begin), stop));
  for (int32_t i = begin; i < end; ++i) {
    if (shared_[i] && (i < layout_.scores || i >= layout_.states)) shared_[i] = {};
  }
  if (!updates) return absl::OkStatus();
  ++steps_;
  ClearSums();
  return absl::OkStatus();
}

void WorkingCopy::ClearSums() {
  for (Tensor& sum : absl::MakeSpan(own_).first(layout_.statistics)) {
    if (!sum) continue;
    sum.buffer().set_away(nullptr);
    std::memset(sum.mutable_data(), 0, sum.type().bytes());
  }
}

std::vector<NamedTensor> WorkingCopy::trained() const {
  std::vector<NamedTensor> weights;
  for (const int32_t index : spec_.weights.trained) {
    const int32_t position = layout_.StateOf(weights.size());
    weights.push_back({spec_.graph->weights()[index].name,
                       shared_[position] ? shared_[position] : own_[position]});
  }
  return weights;
}

absl::StatusOr<Trained> WorkingCopy::Snapshot() {
  if (steps_ == 0) return base_;
  std::vector<Tensor>& weights = base_.model.weights;
  const WeightChoice& choice = spec_.weights;
  for (size_t i = 0; i < choice.trained.size(); ++i) GW_RETURN_IF_ERROR(Publish(i));
  for (int32_t i = layout_.statistics; const RunningStatistic& each : choice.statistics) {
    GW_ASSIGN_OR_RETURN(weights[each.weight], Release(i++, each.weight));
  }
  for (const auto& [leader, follower, transposed] : choice.ties) {
    GW_ASSIGN_OR_RETURN(weights[follower],
                        Converted(weights[leader], weights[leader].dtype(), transposed));
    base_.state.weights[follower] = {};
  }
  for (const Tensor& weight : weights) weight.buffer().Seal();
  base_.state.steps += std::exchange(steps_, 0);
  return base_;
}

absl::Status WorkingCopy::Publish(size_t trained) {
  const int32_t index = spec_.weights.trained[trained];
  Tensor& weight = base_.model.weights[index];
  TrainingState::WeightState& state = base_.state.weights[index];
  int32_t position = layout_.StateOf(trained);
  GW_ASSIGN_OR_RETURN(const Tensor precise, Release(position, index));
  GW_ASSIGN_OR_RETURN(weight, Converted(precise, weight.dtype()));
  if (state.precise) {
    state.precise = precise;
    GW_ASSIGN_OR_RETURN(const bool fits, IsFinite(*runtime_, *spec_.graph, weight));
    if (!fits) {
      return Diverged(absl::StrCat("weight '", spec_.graph->weights()[index].name,
                                   "' is not finite in ", Name(weight.dtype())));
    }
  }
  for (NamedTensor& moment : state.moments) {
    GW_ASSIGN_OR_RETURN(moment.tensor, Release(++position, index));
  }
  state.steps += steps_;
  return absl::OkStatus();
}

absl::StatusOr<Tensor> WorkingCopy::Release(int32_t position, int32_t weight) {
  Tensor tensor = std::exchange(own_[position], {});
  GW_RETURN_IF_ERROR(runtime_->device().Fetch(tensor));
  GW_ASSIGN_OR_RETURN(const bool finite, IsFinite(*runtime_, *spec_.graph, tensor));
  if (!finite) {
    const bool is_moment =
        position >= layout_.states && (position - layout_.states) % layout_.state_size != 0;
    return Diverged(absl::StrCat(is_moment ? "the optimiser's state for " : "", "weight '",
                                 spec_.graph->weights()[weight].name, "' is not finite"));
  }
  tensor.buffer().Seal();
  GW_RETURN_IF_ERROR(Share(position, tensor));
  return tensor;
}

absl::StatusOr<Tensor> WorkingCopy::Converted(const Tensor& tensor, DType dtype,
                                              bool transposed) const {
  if (dtype == tensor.dtype() && !transposed) return tensor;
  const auto convert = [&](Builder& /*unused*/, ValueSpan in) {
    return Values{Cast(transposed ? Transpose(in[0], {1, 0}) : in[0], dtype)};
  };
  GW_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                      runtime_->Apply(CacheKey("convert", Name(dtype), transposed),
                                      spec_.graph->id(), {tensor}, convert));
  return results[0];
}

absl::StatusOr<bool> IsFinite(Runtime& runtime, const Graph& graph, const Tensor& tensor) {
  if (tensor.size() == 0) return true;
  const auto extremes = [](Builder& /*unused*/, ValueSpan in) {
    return Values{Reduce(Op::kReduceMin, in[0], AllAxes(in[0])),
                  Reduce(Op::kReduceMax, in[0], AllAxes(in[0]))};
  };
  GW_ASSIGN_OR_RETURN(const std::vector<Tensor> range,
                      runtime.Apply(CacheKey("extremes"), graph.id(), {tensor}, extremes));
  return std::isfinite(range[0].DoubleAt(0)) && std::isfinite(range[1].DoubleAt(0));
}

absl::Status Diverged(absl::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat(
      what, ": training diverged, or the data is not finite; a lower learning rate may help"));
}

}  // namespace gradwire
