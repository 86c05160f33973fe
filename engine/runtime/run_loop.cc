#include "engine/runtime/run_loop.h"

#include <algorithm>
#include <limits>

#include "engine/runtime/run_route.h"
#include "engine/runtime/stacker.h"
#include "engine/runtime/staging_level.h"
#include "engine/runtime/steady_loop.h"

namespace gradwire {
namespace {

using Mode = CallContext::Mode;

constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

// The state of a loop is its carried values, then whatever else the body takes.
//
// A trip is a function from (its number, the state) to (the condition, the carried values, the scan
// outputs with a first axis of size 1).

// The trip number and the condition are scalars, unless the body declares them with an axis.
Dims DeclaredShape(const Loop& loop, int input) {
  const auto& shape = loop.body.graph->inputs()[input].shape;
  return shape && shape->size() == 1 ? Dims{1} : Dims{};
}

Var TripNumber(const Loop& loop, int64_t trip) {
  return Var(Tensor::Of<int64_t>(DeclaredShape(loop, 0), {trip}));
}

absl::StatusOr<Vars> RunOneTrip(Level& level, const Loop& loop, VarSpan arguments) {
  Vars inputs(arguments.begin(), arguments.end());
  inputs.emplace(inputs.begin() + 1, Tensor::Of<bool>(DeclaredShape(loop, 1), {true}));
  GW_ASSIGN_OR_RETURN(Vars results, RunSubgraph(level, loop.body, inputs));
  GW_RETURN_IF_ERROR(CheckCondition(results[0].type()));
  for (size_t i = 1 + loop.carried; i < results.size(); ++i) {
    const Dims shape = Joined({1}, results[i].type().shape);
    GW_ASSIGN_OR_RETURN(results[i], level.Reshaped(results[i], shape));
  }
  return results;
}

// The best way to run trips from one set of types. With neither, the data decides what a trip does.
struct Trip {
  std::optional<SteadyLoop> steady;
  std::optional<Routine> once;  // It changes the types.

  int64_t Footprint() const {
    return (steady ? steady->Footprint() : 0) + (once ? once->Footprint() : 0);
  }
};

absl::StatusOr<Trip> StageTrip(const CallContext& context, const Loop& loop,
                               const std::vector<TensorType>& types) {
  const auto trip = [&](Level& level, VarSpan arguments) {
    return RunOneTrip(level, loop, arguments);
  };
  absl::StatusOr<Routine> routine = StagingLevel::Stage(context, trip, types);
  if (IsNeedsData(routine.status())) return Trip{};
  GW_RETURN_IF_ERROR(routine.status());
  const std::vector<TensorType> results = routine->ResultTypes();
  if (!std::equal(results.begin() + 1, results.begin() + 1 + loop.carried, types.begin() + 1)) {
    return Trip{.once = *std::move(routine)};
  }
  GW_ASSIGN_OR_RETURN(SteadyLoop steady, MakeSteadyLoop(*routine, loop.carried));
  return Trip{.steady = std::move(steady)};
}

// Some trips of a loop, under one level.
class Stretch {
 public:
  // It runs from trip `first` until trip `end`, or until the condition fails.
  Stretch(Level& level, const Loop& loop, int64_t first, int64_t end, VarSpan state)
      : level_(level),
        loop_(loop),
        first_(first),
        next_(first),
        end_(end),
        arguments_(1),
        scans_(loop.body.graph->outputs().size() - 1 - loop.carried) {
    arguments_.append_range(state);
  }

  bool done() const { return stopped_ || next_ >= end_; }
  bool stopped() const { return stopped_; }
  int64_t trips() const { return next_ - first_; }

  // Runs one trip or more.
  absl::Status Advance() {
    CallContext& context = level_.context();
    GW_RETURN_IF_ERROR(CheckNotStopped(context.stop));
    if (context.trips >= context.max_trips) {
      if (context.mode != Mode::kEager) return NeedsData();
      return absl::ResourceExhaustedError(
          absl::StrCat("the call is past the limit of ", context.max_trips, " loop trips"));
    }
    arguments_[0] = TripNumber(loop_, next_);
    GW_RETURN_IF_ERROR(ChooseTrip());
    if (trip_->steady) return AdvanceSteadily(*trip_->steady);
    ++context.trips;
    GW_ASSIGN_OR_RETURN(const Vars results, trip_->once ? level_.Call(*trip_->once, arguments_)
                                                        : RunOneTrip(level_, loop_, arguments_));
    GW_ASSIGN_OR_RETURN(const bool continues, ReadCondition(results[0]));
    return Accept(1, !continues, VarSpan(results).subspan(1));
  }

  // Runs up to `most` trips as a checkpoint.
  absl::Status AdvanceAsCheckpoint(int64_t most) {
    struct Outcome {
      int64_t trips;
      bool stopped;
    };
    const auto outcome = std::make_shared<Outcome>();
    const auto run = [&loop = loop_, first = next_, end = next_ + std::min(most, end_ - next_),
                      outcome](Level& level, VarSpan state) -> absl::StatusOr<Vars> {
      Stretch stretch(level, loop, first, end, state);
      while (!stretch.done()) GW_RETURN_IF_ERROR(stretch.Advance());
      *outcome = {stretch.trips(), stretch.stopped()};
      return stretch.TakeResults();
    };
    GW_ASSIGN_OR_RETURN(const Vars results, level_.Checkpoint(run, VarSpan(arguments_).subspan(1)));
    return Accept(outcome->trips, outcome->stopped, results);
  }

  // The carried values and the scan outputs, after one trip or more.
  absl::StatusOr<Vars> TakeResults() {
    Vars results(arguments_.begin() + 1, arguments_.begin() + 1 + loop_.carried);
    for (Stacker& scan : scans_) {
      GW_ASSIGN_OR_RETURN(results.emplace_back(), scan.Take(level_));
    }
    return results;
  }

 private:
  absl::Status ChooseTrip() {
    const auto same_type = [](const Var& var, const TensorType& type) {
      return var.type() == type;
    };
    if (trip_ != nullptr && std::ranges::equal(arguments_, types_, same_type)) {
      return absl::OkStatus();
    }
    types_ = TypesOf(arguments_);
    CacheKey key("trip", loop_.body.graph->id());
    for (const TensorType& type : types_) key.Add(type);
    const CallContext& context = level_.context();
    // Staging joins the trips by itself.
    const auto stage = [&] {
      return context.mode == Mode::kEager ? StageTrip(context, loop_, types_) : Trip{};
    };
    GW_ASSIGN_OR_RETURN(trip_, level_.Memoize<Trip>(key, stage));
    return absl::OkStatus();
  }

  absl::Status AdvanceSteadily(const SteadyLoop& steady) {
    CallContext& context = level_.context();
    const LoopBody& body = steady.body;
    if (!steady_arguments_) {
      GW_ASSIGN_OR_RETURN(steady_arguments_, level_.Call(steady.start, arguments_));
    }
    Vars& arguments = steady_arguments_.value();
    int64_t most = std::min(end_ - next_, context.max_trips - context.trips);
    // Where the end is not known, the rows set aside for stacked values double as they fill.
    constexpr int64_t kFirstRows = 256;
    const bool conditional = body.ends == LoopBody::Ends::kWhenFalse;
    if (conditional) most = std::min(most, std::max(trips(), kFirstRows));
    GW_ASSIGN_OR_RETURN(const Level::Repeated run, level_.Repeat(body, most, arguments));
    context.trips += run.trips;
    std::copy_n(run.results.begin(), body.carried, arguments.begin());

    Vars results;
    for (const int32_t i : steady.carried) {
      results.push_back(i == SteadyLoop::kUnchanged ? arguments_[1 + results.size()]
                                                    : run.results[i]);
    }
    results.insert(results.end(), run.results.begin() + body.carried, run.results.end());
    GW_ASSIGN_OR_RETURN(const bool continues, conditional ? ReadCondition(run.results[0]) : true);
    return Accept(run.trips, !continues, results);
  }

  absl::Status Accept(int64_t trips, bool stopped, VarSpan results) {
    std::copy_n(results.begin(), loop_.carried, arguments_.begin() + 1);
    for (size_t i = 0; i < scans_.size(); ++i) {
      const Var& rows = results[loop_.carried + i];
      if (!scans_[i].empty() && RowType(rows.type()) != RowType(scans_[i].first_type())) {
        return InvalidArgument("scan output '",
                               loop_.body.graph->outputs()[1 + loop_.carried + i].name,
                               "' began as ", ToString(RowType(scans_[i].first_type())),
                               " but became ", ToString(RowType(rows.type())));
      }
      GW_RETURN_IF_ERROR(scans_[i].Push(level_, rows));
    }
    next_ += trips;
    stopped_ = stopped;
    return absl::OkStatus();
  }

  Level& level_;
  const Loop& loop_;
  int64_t first_;
  int64_t next_;
  int64_t end_;
  bool stopped_ = false;  // By the condition.
  Vars arguments_;
  std::vector<Stacker> scans_;
  std::vector<TensorType> types_;  // That `trip_` is for.
  std::shared_ptr<const Trip> trip_;
  std::optional<Vars> steady_arguments_;  // Once a loop is steady, it stays so.
};

// The types that the first trip would give. Its number and the integers of the state may decide
// them.
absl::StatusOr<std::vector<TensorType>> TripTypes(Level& level, const Loop& loop, VarSpan state) {
  Vars first = {TripNumber(loop, 0)};
  first.append_range(state);
  const auto trip = [&](Level& staging, VarSpan arguments) {
    return RunOneTrip(staging, loop, arguments);
  };
  auto types = StagingLevel::InferTypes(level.context(), trip, TypesOf(first));
  if (!IsNeedsData(types.status())) return types;
  std::vector<Tensor> known;
  for (const Var& value : first) {
    const absl::StatusOr<Tensor> contents = IsFloat(value.type().dtype) ? Tensor() : value.Read();
    GW_ASSIGN_OR_RETURN(known.emplace_back(), contents);
  }
  types = StagingLevel::InferTypes(level.context(), trip, TypesOf(first), known);
  return IsNeedsData(types.status()) ? InvalidArgument("they depend on the data") : types;
}

absl::StatusOr<Vars> ResultsOfNoTrips(Level& level, const Loop& loop, VarSpan state) {
  Vars results(state.begin(), state.begin() + loop.carried);
  const std::vector<TensorSpec>& declared = loop.body.graph->outputs();
  if (results.size() + 1 == declared.size()) return results;
  const absl::StatusOr<std::vector<TensorType>> inferred = TripTypes(level, loop, state);
  // A body may fail on the very values that keep it from running. Its declared types then serve.
  if (!inferred.ok() && !absl::IsInvalidArgument(inferred.status())) return inferred.status();
  for (size_t i = 1 + loop.carried; i < declared.size(); ++i) {
    TensorType type = inferred.ok() ? (*inferred)[i] : TensorType{declared[i].dtype, {1}};
    if (!inferred.ok()) {
      for (const DimSpec& dim : declared[i].shape.value_or(std::vector<DimSpec>())) {
        type.shape.push_back(std::max<int64_t>(dim.size, 0));
      }
    }
    type.shape[0] = 0;
    GW_ASSIGN_OR_RETURN(results.emplace_back(), level.Fill(type, 0));
  }
  return results;
}

absl::StatusOr<int64_t> TripLimit(const Var& count, const Var& condition) {
  if (count && (count.type().dtype != DType::kInt64 || count.type().size() != 1)) {
    return InvalidArgument("the trip count must be one int64, not ", ToString(count.type()));
  }
  if (condition) {
    GW_ASSIGN_OR_RETURN(const bool starts, ReadCondition(condition));
    if (!starts) return 0;
  }
  if (!count) return kEndless;
  GW_ASSIGN_OR_RETURN(const Tensor value, count.Read());
  return std::max<int64_t>(value.values<int64_t>()[0], 0);
}

// Values of the right types, for a loop whose trips all give the same ones.
absl::StatusOr<Vars> ResultsForTypesOnly(Level& level, const Loop& loop,
                                         const absl::StatusOr<int64_t>& limit, VarSpan state) {
  if (!limit.ok() && !IsNeedsData(limit.status())) return limit.status();
  GW_ASSIGN_OR_RETURN(Vars arguments, Unknown(level, {TripNumber(loop, 0).type()}));
  GW_ASSIGN_OR_RETURN(const Vars carried, Unknown(level, TypesOf(state.first(loop.carried))));
  arguments.append_range(carried);
  arguments.insert(arguments.end(), state.begin() + loop.carried, state.end());
  GW_ASSIGN_OR_RETURN(const Vars results, RunOneTrip(level, loop, arguments));
  std::vector<TensorType> types = TypesOf(VarSpan(results).subspan(1));
  if (TypesOf(carried) != std::vector(types.begin(), types.begin() + loop.carried))
    return NeedsData();
  for (size_t i = loop.carried; i < types.size(); ++i) {
    if (!limit.ok() || *limit == kEndless || !ReadCondition(results[0]).value_or(false))
      return NeedsData();
    types[i].shape[0] = *limit;
  }
  return Unknown(level, types);
}

}  // namespace

absl::StatusOr<Vars> RunLoop(Level& level, const Loop& loop, VarSpan inputs) {
  CallContext& context = level.context();
  const VarSpan state = inputs.subspan(2);
  const absl::StatusOr<int64_t> limit = TripLimit(inputs[0], inputs[1]);
  if (limit.ok() && *limit == 0) return ResultsOfNoTrips(level, loop, state);
  if (context.mode == Mode::kTypesOnly) return ResultsForTypesOnly(level, loop, limit, state);
  GW_RETURN_IF_ERROR(limit.status());
  if (context.mode == Mode::kStaging && *limit > context.max_trips) return NeedsData();

  Stretch stretch(level, loop, 0, *limit, state);
  const int64_t bytes_before = context.live_bytes->load();
  // Each tape records the backward passes of those above it, so each halves the room.
  const int tapes = level.tapes();
  const int64_t room = context.max_bytes >> std::min(tapes, 6);
  const auto tape_is_full = [&] {
    return tapes > 0 && stretch.trips() > 0 && context.live_bytes->load() > room;
  };
  while (!stretch.done() && !tape_is_full()) GW_RETURN_IF_ERROR(stretch.Advance());
  if (!stretch.done()) {
    // The backward pass tapes one checkpoint at a time, in a quarter of that room.
    const int64_t bytes_per_trip =
        std::max<int64_t>((context.live_bytes->load() - bytes_before) / stretch.trips(), 1);
    const int64_t trips = std::max<int64_t>(room / 4 / bytes_per_trip, 1);
    while (!stretch.done()) GW_RETURN_IF_ERROR(stretch.AdvanceAsCheckpoint(trips));
  }
  return stretch.TakeResults();
}

}  // namespace gradwire
