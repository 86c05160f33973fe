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

// The body of a step's computation. See TrainStep for its arguments and results.
class StepBody {
 public:
  StepBody(StepSpec spec, StepKind kind)
      : spec_(std::move(spec)),
        kind_(kind),
        layout_(spec_),
        coefficient_count_(static_cast<int32_t>(StepCoefficients(spec_.optimizer, 1, 1).size())),
        factor_(layout_.size +
                coefficient_count_ * static_cast<int32_t>(spec_.cohort_dtypes.size())) {}

  // The types of the arguments before the data.
  std::vector<TensorType> CarriedTypes() const {
    std::vector<TensorType> types(layout_.size, {DType::kFloat64, {}});
    const std::vector<WeightSpec>& weights = graph().weights();
    for (size_t i = 0; i < trained().size(); ++i) {
      const TensorType type = TrainingType(weights[trained()[i]].type);
      if (spec_.accumulates) types[i] = type;
      std::fill_n(types.begin() + layout_.StateOf(i), layout_.state_size, type);
    }
    for (int32_t i = layout_.statistics; const RunningStatistic& each : spec_.weights.statistics) {
      types[i++] = weights[each.weight].type;
    }
    for (const DType dtype : spec_.cohort_dtypes) {
      types.insert(types.end(), coefficient_count_, {dtype, {}});
    }
    types.insert(types.end(), {{DType::kFloat64, {}}, {DType::kUint64, {}}});
    return types;
  }

  // Finds the way to the loss, and returns the data that it needs.
  absl::StatusOr<std::vector<Binding>> Connect(absl::Span<const NamedTensor> batch) {
    const Loss& loss = spec_.loss;
    const bool has_target = loss.kind != Loss::Kind::kTensor;
    const auto* const target = std::ranges::find(batch, loss.target, &NamedTensor::name);
    if (has_target && target == batch.end()) {
      return InvalidArgument("the loss's target '", loss.target,
                             "' is missing from the data, which holds ", ListNames(batch));
    }
    GW_RETURN_IF_ERROR(FindLossRoute());
    std::vector<TensorId> named = route_.sources;
    const auto is_key = [&](TensorId source) { return IsOffset(graph(), source); };
    std::erase_if(named, is_key);
    GW_ASSIGN_OR_RETURN(const std::vector<Binding> bindings,
                        Bind(graph(), batch, named, has_target ? loss.target : ""));

    std::vector<Binding> data;
    const auto add_data = [&](Binding binding) {
      data.push_back(binding);
      return Source{random_key() + static_cast<int32_t>(data.size())};
    };
    const absl::flat_hash_map<int32_t, Source> carried = CarriedWeights();
    for (auto binding = bindings.begin(); const TensorId source : route_.sources) {
      if (is_key(source)) {
        sources_.push_back({random_key()});
        continue;
      }
      const auto found = binding->is_weight ? carried.find(binding->index) : carried.end();
      sources_.push_back(found != carried.end() ? found->second : add_data(*binding));
      ++binding;
    }
    if (has_target)
      target_ = add_data({false, static_cast<int32_t>(target - batch.begin())}).argument;
    return data;
  }

  absl::StatusOr<Vars> operator()(Level& level, VarSpan arguments) const {
    if (kind_ == StepKind::kApply)
      return Updated(level, arguments, arguments.first(trained().size()), 1);
    Tape tape(&level);
    Vars traced(arguments.begin(), arguments.end());
    Vars weights;
    for (size_t i = 0; i < trained().size() && kind_ != StepKind::kScore; ++i) {
      Var& weight = traced[layout_.StateOf(i)];
      weight = weights.emplace_back(tape.Watch(weight));
    }
    GW_ASSIGN_OR_RETURN(const Vars values, Forward(tape, traced));
    GW_ASSIGN_OR_RETURN(const Vars scores, Scores(tape, values[0], arguments));
    Vars results;
    for (const Var& statistic : VarSpan(values).subspan(1))
      results.push_back(tape.Unwrap(statistic));
    for (const Var& score : scores) results.push_back(tape.Unwrap(score));
    if (kind_ == StepKind::kScore) return results;

    const int64_t scale = LossScale(values[0].type());
    const Var& loss = scores[StepLayout::kLoss];
    GW_ASSIGN_OR_RETURN(const Var seed, level.Fill(loss.type(), scale));
    GW_ASSIGN_OR_RETURN(const Vars gradients, tape.Backward({loss}, {seed}, weights));
    if (kind_ == StepKind::kWhole) {
      GW_ASSIGN_OR_RETURN(const Vars states, Updated(level, arguments, gradients, scale));
      results.append_range(states);
    } else {
      const Var& share = tape.Unwrap(scores[StepLayout::kShare]);
      GW_ASSIGN_OR_RETURN(const Vars sums, Summed(level, arguments, gradients, share, scale));
      results.insert_range(results.begin(), sums);
    }
    return results;
  }

  const Graph& graph() const {
    return kind_ == StepKind::kScore ? *spec_.evaluated_graph : *spec_.graph;
  }

 private:
  // Where a source of the route comes from.
  struct Source {
    int32_t argument;
    std::optional<DType> dtype;  // The graph's own, for a trained weight.
    bool transposed = false;
  };

  const std::vector<int32_t>& trained() const { return spec_.weights.trained; }
  int32_t random_key() const { return factor_ + 1; }

  absl::Status FindLossRoute() {
    std::vector<TensorId> targets;
    GW_ASSIGN_OR_RETURN(targets.emplace_back(), graph().Resolve(spec_.loss.tensor));
    for (const RunningStatistic& statistic : spec_.weights.statistics) {
      if (kind_ != StepKind::kScore) targets.push_back(graph().Find(statistic.next));
    }
    const TensorId key = graph().Find(kRandomKey);
    route_ = key == kNoTensor ? FindRoute(graph(), targets) : FindRoute(graph(), targets, {key});
    return absl::OkStatus();
  }

  // By the index of each weight that changes.
  absl::flat_hash_map<int32_t, Source> CarriedWeights() const {
    absl::flat_hash_map<int32_t, Source> carried;
    for (size_t i = 0; i < trained().size(); ++i) {
      carried[trained()[i]] = {layout_.StateOf(i), graph().weights()[trained()[i]].type.dtype};
    }
    for (const TiedWeights& tie : spec_.weights.ties) {
      const Source leader = carried[tie.leader];
      carried[tie.follower] = {leader.argument, leader.dtype, tie.transposed};
    }
    for (int32_t i = layout_.statistics; const RunningStatistic& each : spec_.weights.statistics) {
      carried[each.weight] = {i++};
    }
    return carried;
  }

  // The loss's tensor, and then the new running statistics.
  absl::StatusOr<Vars> Forward(Level& level, VarSpan arguments) const {
    Vars sources;
    for (const auto& [argument, own_dtype, transposed] : sources_) {
      Var& source = sources.emplace_back(arguments[argument]);
      const DType dtype = own_dtype.value_or(source.type().dtype);
      if (dtype == source.type().dtype && !transposed) continue;
      const auto as_declared = [&](ValueSpan in) {
        return Cast(transposed ? Transpose(in[0], {1, 0}) : in[0], dtype);
      };
      GW_ASSIGN_OR_RETURN(source, level.Compute(CacheKey("as declared", Name(dtype), transposed),
                                                {source}, as_declared));
    }
    return RunRoute(level, graph(), route_, sources);
  }

  absl::StatusOr<Vars> Scores(Level& level, const Var& prediction, VarSpan arguments) const {
    Vars operands = {prediction};
    if (target_) operands.push_back(arguments[*target_]);
    const bool counts = kind_ == StepKind::kScore;
    CacheKey key("loss", counts);
    AddToKey(spec_.loss, key);
    return level.Apply(key, operands, [&](Builder& builder, ValueSpan in) {
      const auto [loss, share, right, targets] = ScoreBatch(spec_.loss, in);
      const Value zero = builder.Scalar(DType::kFloat64, 0);
      Values scores = {loss, share, counts ? right : zero, counts ? targets : zero};
      for (Value& score : scores) score = Cast(score, DType::kFloat64);
      return scores;
    });
  }

  // A mean makes each element's cotangent too small for float16, so the backward pass runs on a
  // multiple of it. A power of two comes off again without rounding.
  int64_t LossScale(const TensorType& prediction) const {
    if (prediction.dtype != DType::kFloat16) return 1;
    const auto scale =
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(prediction.size() | 1)));
    // One label may be all that a cross-entropy is the mean of, and then gets the whole scale.
    constexpr int64_t kLargestInFloat16 = 32'768;
    return spec_.loss.kind == Loss::Kind::kCrossEntropy ? std::min(scale, kLargestInFloat16)
                                                        : scale;
  }

  absl::StatusOr<Vars> Summed(Level& level, VarSpan arguments, VarSpan gradients, const Var& share,
                              int64_t scale) const {
    const auto add = [&](ValueSpan in) {
      in[0].builder().set_origin(OptimizerOrigin());
      return in[0] +
             ZeroMul(Cast(in[2] * in[3] / static_cast<double>(scale), in[1].dtype()), in[1]);
    };
    Vars sums;
    for (size_t i = 0; i < gradients.size(); ++i) {
      GW_ASSIGN_OR_RETURN(
          sums.emplace_back(),
          level.Compute(CacheKey("accumulate", scale),
                        {arguments[i], gradients[i], arguments[factor_], share}, add));
    }
    return sums;
  }

  absl::StatusOr<Vars> Updated(Level& level, VarSpan arguments, VarSpan gradients,
                               int64_t scale) const {
    CacheKey key("update", scale, static_cast<int>(kind_), layout_.states, spec_.cohorts);
    AddToKey(spec_.optimizer, key);
    Vars operands(arguments.begin(), arguments.begin() + random_key());
    operands.append_range(gradients);
    return level.Apply(key, operands, [&](Builder& builder, ValueSpan in) {
      builder.set_origin(OptimizerOrigin());
      std::vector<WeightUpdate> updates;
      for (size_t i = 0; i < gradients.size(); ++i) {
        Value gradient = in[random_key() + i] / static_cast<double>(scale);
        if (kind_ == StepKind::kApply) gradient = gradient * Cast(in[factor_], gradient.dtype());
        updates.push_back(
            {in.subspan(layout_.StateOf(i), layout_.state_size),
             in.subspan(layout_.size + spec_.cohorts[i] * coefficient_count_, coefficient_count_),
             gradient});
      }
      return Update(spec_.optimizer, std::move(updates));
    });
  }

  StepSpec spec_;
  StepKind kind_;
  StepLayout layout_;
  int32_t coefficient_count_;  // Of each cohort.
  int32_t factor_;             // Among the arguments, as is the target.
  std::optional<int32_t> target_;
  Route route_;
  std::vector<Source> sources_;
};

absl::StatusOr<TrainStep> Prepare(Runtime& runtime, const StepSpec& spec, StepKind kind,
                                  absl::Span<const NamedTensor> batch,
                                  const std::stop_token& stop) {
  StepBody body(spec, kind);
  TrainStep step{kind};
  if (kind != StepKind::kApply) {
    GW_ASSIGN_OR_RETURN(step.data, body.Connect(batch));
  }
  Computation computation{.argument_types = body.CarriedTypes(),
                          .owner = spec.graph->id(),
                          .body_bytes = RouteFootprint(*spec.graph)};
  for (const auto [is_weight, index] : step.data) {
    computation.argument_types.push_back(is_weight ? spec.graph->weights()[index].type
                                                   : batch[index].tensor.type());
  }
  const StepLayout layout(spec);
  const auto [begin, end] = layout.WrittenBy(kind);
  for (int32_t i = begin; i < end; ++i) {
    if (i < layout.scores || i >= layout.states) computation.donations.push_back({i, i - begin});
  }
  computation.body = std::move(body);
  GW_ASSIGN_OR_RETURN(step.plan, runtime.Prepare(std::move(computation), stop));
  return step;
}

}  // namespace

StepLayout::StepLayout(const StepSpec& spec)
    : statistics(spec.accumulates ? static_cast<int32_t>(spec.weights.trained.size()) : 0),
      scores(statistics + static_cast<int32_t>(spec.weights.statistics.size())),
      states(scores + kScoreCount),
      state_size(1 + static_cast<int32_t>(MomentNames(spec.optimizer).size())),
      size(StateOf(spec.weights.trained.size())) {}

StepLayout::Range StepLayout::WrittenBy(StepKind kind) const {
  if (kind == StepKind::kWhole) return {statistics, size};
  if (kind == StepKind::kAccumulate) return {0, states};
  return kind == StepKind::kApply ? Range{states, size} : Range{scores, states};
}

absl::StatusOr<std::shared_ptr<const TrainStep>> PrepareTrainStep(
    Runtime& runtime, const StepSpec& spec, StepKind kind, absl::Span<const NamedTensor> batch,
    const std::stop_token& stop) {
  Positions ties;
  for (const TiedWeights& tie : spec.weights.ties) {
    ties.insert(ties.end(), {tie.leader, tie.follower, tie.transposed ? 1 : 0});
  }
  Positions statistics;
  for (const RunningStatistic& each : spec.weights.statistics) statistics.push_back(each.weight);
  CacheKey key("train", spec.graph->id(), static_cast<int>(kind), spec.accumulates,
               spec.weights.trained, ties, statistics, spec.cohorts);
  AddToKey(spec.loss, key);
  AddToKey(spec.optimizer, key);
  for (const auto& [name, tensor] : batch) {
    key.Add(name);
    key.Add(tensor.type());
  }
  if (auto cached = runtime.cache().Find<TrainStep>(key)) return cached;
  GW_ASSIGN_OR_RETURN(TrainStep prepared, Prepare(runtime, spec, kind, batch, stop));
  auto step = std::make_shared<const TrainStep>(std::move(prepared));
  runtime.cache().Insert(key, spec.graph->id(), step, step->plan->Footprint());
  return step;
}

}  // namespace gradwire
