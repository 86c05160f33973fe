#include "engine/train/train_step.h"

#include <algorithm>
#include <bit>

#include "engine/graph/random_key.h"
#include "engine/program/ops.h"
#include "engine/runtime/run_route.h"
#include "engine/runtime/tape.h"
#include "engine/train/loss.h"
#include "engine/train/optimizer.h"

namespace gradwire {
namespace {

// The body of the step's computation. See TrainStep for its arguments and results.
class StepBody {
 public:
  StepBody(StepSpec spec, Route route, std::vector<int32_t> source_arguments,
           int32_t target_argument)
      : spec_(std::move(spec)),
        route_(std::move(route)),
        source_arguments_(std::move(source_arguments)),
        target_argument_(target_argument) {}

  static int32_t StateSize(const StepSpec& spec) { return 1 + MomentCount(spec.optimizer); }
  static size_t CoefficientCount(const StepSpec& spec) {
    return StepCoefficients(spec.optimizer, 1, 1).size();
  }

  absl::StatusOr<Vars> operator()(Level& level, VarSpan arguments) const {
    Tape tape(&level);
    Vars traced(arguments.begin(), arguments.end());
    Vars weights;
    for (size_t i = 0; i < spec_.trained.size(); ++i) {
      Var& weight = traced[i * StateSize(spec_)];
      weight = weights.emplace_back(tape.Watch(weight));
      const DType dtype = spec_.graph->weights()[spec_.trained[i]].type.dtype;
      if (dtype == weight.type().dtype) continue;
      GW_ASSIGN_OR_RETURN(weight, tape.Compute(CacheKey("narrow"), {weight},
                                               [&](ValueSpan in) { return Cast(in[0], dtype); }));
    }
    GW_ASSIGN_OR_RETURN(Vars values,
                        RunRoute(tape, *spec_.graph, route_, Pick(traced, source_arguments_)));
    const Loss& loss = spec_.loss;
    if (loss.kind != Loss::Kind::kTensor) values.push_back(arguments[target_argument_]);
    const auto formula = [&](Builder& /*unused*/, ValueSpan in) {
      return Values{BatchLoss(loss, in)};
    };
    GW_ASSIGN_OR_RETURN(
        const Vars losses,
        tape.Apply(CacheKey("loss", static_cast<int>(loss.kind), loss.target), values, formula));

    const int64_t scale = LossScale(values[0].type());
    GW_ASSIGN_OR_RETURN(const Var seed, level.Fill(losses[0].type(), scale));
    GW_ASSIGN_OR_RETURN(const Vars gradients, tape.Backward(losses, {seed}, weights));
    GW_ASSIGN_OR_RETURN(Vars results, UpdateAll(level, arguments, gradients, scale));
    results.insert(results.begin(), tape.Unwrap(losses[0]));
    return results;
  }

 private:
  // A mean makes each element's cotangent too small for float16, so the backward pass runs on a
  // multiple of it. A power of two comes off again without rounding.
  static int64_t LossScale(const TensorType& prediction) {
    if (prediction.dtype != DType::kFloat16) return 1;
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(prediction.size() | 1)));
  }

  absl::StatusOr<Vars> UpdateAll(Level& level, VarSpan arguments, const Vars& gradients,
                                 int64_t scale) const {
    const size_t state_size = StateSize(spec_);
    const size_t coefficient_count = CoefficientCount(spec_);
    const VarSpan all_coefficients = arguments.subspan(spec_.trained.size() * state_size);
    CacheKey key("update", scale);
    AddToKey(spec_.optimizer, key);
    const auto update = [&](Builder& /*unused*/, ValueSpan in) {
      return Update(spec_.optimizer, in.first(state_size), in.back() / static_cast<double>(scale),
                    in.subspan(state_size, coefficient_count));
    };
    Vars results;
    for (size_t i = 0; i < gradients.size(); ++i) {
      const VarSpan state = arguments.subspan(i * state_size, state_size);
      const VarSpan coefficients =
          all_coefficients.subspan(spec_.cohorts[i] * coefficient_count, coefficient_count);
      Vars operands(state.begin(), state.end());
      operands.append_range(coefficients);
      operands.push_back(gradients[i]);
      GW_ASSIGN_OR_RETURN(const Vars updated, level.Apply(key, operands, update));
      results.append_range(updated);
    }
    return results;
  }

  StepSpec spec_;
  Route route_;
  std::vector<int32_t> source_arguments_;  // The argument that each source of the route is.
  int32_t target_argument_;
};

absl::StatusOr<TrainStep> Prepare(Runtime& runtime, const StepSpec& spec,
                                  absl::Span<const NamedTensor> batch,
                                  const std::stop_token& stop) {
  const Graph& graph = *spec.graph;
  const bool has_target = spec.loss.kind != Loss::Kind::kTensor;
  const auto* const target = std::ranges::find(batch, spec.loss.target, &NamedTensor::name);
  if (has_target && target == batch.end()) {
    return InvalidArgument("the loss's target '", spec.loss.target,
                           "' is missing from the data, which holds ", ListNames(batch));
  }
  GW_ASSIGN_OR_RETURN(const TensorId output, graph.Resolve(spec.loss.tensor));
  const TensorId key = graph.Find(kRandomKey);
  Route route = key == kNoTensor ? FindRoute(graph, {output}) : FindRoute(graph, {output}, {key});
  std::vector<TensorId> named = route.sources;
  const auto is_key = [&](TensorId source) { return IsOffset(graph, source); };
  TrainStep step{.draws = std::erase_if(named, is_key) > 0};
  GW_ASSIGN_OR_RETURN(const std::vector<Binding> sources,
                      Bind(graph, batch, named, has_target ? spec.loss.target : ""));

  Computation computation{.owner = graph.id(), .body_bytes = RouteFootprint(graph)};
  std::vector<TensorType>& types = computation.argument_types;
  const auto next_argument = [&] { return static_cast<int32_t>(types.size()); };
  absl::flat_hash_map<int32_t, int32_t> argument_of_weight;
  for (const int32_t weight : spec.trained) {
    const TensorType& type = graph.weights()[weight].type;
    argument_of_weight[weight] = next_argument();
    types.insert(types.end(), StepBody::StateSize(spec), {TrainingDType(type.dtype), type.shape});
  }
  for (int32_t i = 0; i < next_argument(); ++i)
    computation.donations.push_back({.input = i, .output = 1 + i});
  for (const DType dtype : spec.cohort_dtypes) {
    types.insert(types.end(), StepBody::CoefficientCount(spec), {dtype, {}});
  }

  const auto add_data = [&](Binding binding) {
    step.data.push_back(binding);
    types.push_back(binding.is_weight ? graph.weights()[binding.index].type
                                      : batch[binding.index].tensor.type());
  };
  std::vector<int32_t> source_arguments;
  for (const Binding source : sources) {
    const bool is_trained = source.is_weight && argument_of_weight.contains(source.index);
    source_arguments.push_back(is_trained ? argument_of_weight[source.index] : next_argument());
    if (!is_trained) add_data(source);
  }
  const int32_t target_argument = next_argument();
  if (has_target) add_data({false, static_cast<int32_t>(target - batch.begin())});
  if (step.draws) {
    const auto position = std::ranges::find_if(route.sources, is_key) - route.sources.begin();
    source_arguments.insert(source_arguments.begin() + position, next_argument());
    types.push_back({DType::kUint64, {}});
  }
  computation.body = StepBody(spec, std::move(route), std::move(source_arguments), target_argument);
  GW_ASSIGN_OR_RETURN(step.plan, runtime.Prepare(std::move(computation), stop));
  return step;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const TrainStep>> PrepareTrainStep(
    Runtime& runtime, const StepSpec& spec, absl::Span<const NamedTensor> batch,
    const std::stop_token& stop) {
  CacheKey key("train", spec.graph->id(), static_cast<int>(spec.loss.kind), spec.loss.tensor,
               spec.loss.target, spec.trained, spec.cohorts);
  AddToKey(spec.optimizer, key);
  for (const auto& [name, tensor] : batch) {
    key.Add(name);
    key.Add(tensor.type());
  }
  if (auto cached = runtime.cache().Find<TrainStep>(key)) return cached;
  GW_ASSIGN_OR_RETURN(TrainStep prepared, Prepare(runtime, spec, batch, stop));
  auto step = std::make_shared<const TrainStep>(std::move(prepared));
  runtime.cache().Insert(key, spec.graph->id(), step, step->plan->Footprint());
  return step;
}

absl::StatusOr<std::vector<int32_t>> WeightsBehind(const Graph& graph, absl::string_view name) {
  GW_ASSIGN_OR_RETURN(const TensorId id, graph.Resolve(name));
  std::vector<int32_t> weights;
  for (const TensorId source : FindRoute(graph, {id}).sources) {
    const Graph::TensorInfo& info = graph.tensor(source);
    if (info.kind == Graph::TensorInfo::Kind::kWeight) weights.push_back(info.index);
  }
  std::ranges::sort(weights);
  return weights;
}

}  // namespace gradwire
