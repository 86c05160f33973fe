#include "engine/runtime/run_loop.h"

#include <algorithm>
#include <limits>

#include "engine/program/ops.h"
#include "engine/runtime/run_route.h"
#include "engine/runtime/stacker.h"
#include "engine/runtime/staging_level.h"

namespace gradwire {
namespace {

using Mode = CallContext::Mode;

constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

// The state of a loop is its carried values, then whatever else the body takes.
//
// Trips, one or many, are a function from (the number of the first, the state) to (a condition for
// each, the carried values, the scan outputs with a row for each).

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
    Dims shape = results[i].type().shape;
    shape.insert(shape.begin(), 1);
    GW_ASSIGN_OR_RETURN(results[i], level.Reshaped(results[i], shape));
  }
  return results;
}

// Trips as one program, for one set of types.
struct Unrolled {
  std::optional<Routine> routine;  // Empty if the data decides what the body does.
  int64_t trips = 1;
  int64_t best_trips = 1;  // The most worth unrolling.
  bool always_continues = false;

  int64_t Footprint() const { return routine ? routine->Footprint() : 0; }
};

// Each program costs some microseconds in the levels, which unrolling shares among its trips.
int64_t TripsWorthUnrolling(const Program& trip) {
  constexpr int64_t kMaxTrips = 32;
  constexpr int64_t kMaxInstructions = 4096;
  constexpr int64_t kMaxElements = int64_t{1} << 17;
  int64_t elements = 1;
  for (const Instruction& instruction : trip.instructions) {
    if (instruction.op != Op::kInput && instruction.op != Op::kConstant)
      elements += instruction.type.size();
  }
  return std::clamp(std::min(kMaxInstructions / trip.size(), kMaxElements / elements), int64_t{1},
                    kMaxTrips);
}

absl::StatusOr<Unrolled> StageOneTrip(const CallContext& context, const Loop& loop,
                                      const std::vector<TensorType>& types) {
  const auto trip = [&](Level& level, VarSpan arguments) {
    return RunOneTrip(level, loop, arguments);
  };
  absl::StatusOr<Routine> routine = StagingLevel::Stage(context, trip, types);
  if (IsNeedsData(routine.status())) return Unrolled{};
  GW_RETURN_IF_ERROR(routine.status());
  const Program& program = *routine->program;
  const std::vector<TensorType> results = routine->ResultTypes();
  const bool keeps_types =
      std::equal(results.begin() + 1, results.begin() + 1 + loop.carried, types.begin() + 1);
  const Instruction& condition = program[routine->ValueOf(0)];
  const bool always = condition.op == Op::kConstant && condition.constant.values<bool>()[0];
  return Unrolled{*routine, 1, keeps_types ? TripsWorthUnrolling(program) : 1, always};
}

absl::StatusOr<Unrolled> Repeat(const Routine& one, const Loop& loop, int64_t trips) {
  Builder builder;
  Values arguments;
  for (const ValueId input : one.program->inputs)
    arguments.push_back(builder.Input((*one.program)[input].type));
  const Value first = arguments[0];
  std::vector<Values> history(one.results.size());
  for (int64_t trip = 0; trip < trips; ++trip) {
    arguments[0] = first + static_cast<double>(trip);
    Values results = builder.Inline(one, arguments);
    results[0] = Reshape(results[0], {1});
    std::copy_n(results.begin() + 1, loop.carried, arguments.begin() + 1);
    for (size_t i = 0; i < results.size(); ++i) history[i].push_back(results[i]);
  }
  Values results;
  for (int i = 0; i < std::ssize(history); ++i) {
    const bool is_constant_condition = i == 0 && history[0][0].uniform() == 1;
    results.push_back(is_constant_condition || (i > 0 && i <= loop.carried)
                          ? history[i].back()
                          : Concat(history[i], 0));
  }
  GW_ASSIGN_OR_RETURN(Routine routine, builder.BuildRoutine(results));
  return Unrolled{std::move(routine), trips};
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
    arguments_.insert(arguments_.end(), state.begin(), state.end());
  }

  bool done() const { return next_ >= end_; }
  bool stopped() const { return stopped_; }
  int64_t trips() const { return next_ - first_; }

  // Runs one trip or more.
  absl::Status Advance() {
    CallContext& context = level_.context();
    GW_RETURN_IF_ERROR(CheckNotStopped(context.stop));
    arguments_[0] = TripNumber(loop_, next_);
    GW_ASSIGN_OR_RETURN(const std::shared_ptr<const Unrolled> block, ChooseBlock());
    absl::StatusOr<Vars> results = block != nullptr && block->routine
                                       ? level_.Call(*block->routine, arguments_)
                                       : RunOneTrip(level_, loop_, arguments_);
    const int64_t trips = block != nullptr ? block->trips : 1;
    // Unrolled trips may run past the true end, where they can fail. Single ones then tell.
    if (trips > 1 && absl::IsInvalidArgument(results.status())) {
      single_until_ = next_ + trips;
      return absl::OkStatus();
    }
    GW_RETURN_IF_ERROR(results.status());
    GW_ASSIGN_OR_RETURN(const Tensor conditions, (*results)[0].Read());
    const absl::Span<const bool> continues = conditions.values<bool>();
    if (const auto* stop = std::ranges::find(continues, false); stop != continues.end()) {
      end_ = next_ + (stop - continues.begin()) + 1;
      stopped_ = true;
      if (end_ < next_ + trips) return absl::OkStatus();  // To be run again, up to the end alone.
    }
    context.trips += trips;
    if (context.trips > context.max_trips) {
      if (context.mode != Mode::kEager) return NeedsData();
      return absl::ResourceExhaustedError(
          absl::StrCat("the call is past the limit of ", context.max_trips, " loop trips"));
    }
    return Accept(trips, VarSpan(*results).subspan(1));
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
    if (outcome->stopped) end_ = next_ + outcome->trips;
    return Accept(outcome->trips, results);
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
  // Null while staging, which joins the trips by itself.
  absl::StatusOr<std::shared_ptr<const Unrolled>> ChooseBlock() {
    if (level_.context().mode != Mode::kEager) return nullptr;
    const auto same_type = [](const Var& var, const TensorType& type) {
      return var.type() == type;
    };
    if (one_ == nullptr || !std::ranges::equal(arguments_, types_, same_type)) {
      types_ = TypesOf(arguments_);
      CacheKey key("trip", loop_.body.graph->id());
      for (const TensorType& type : types_) key.Add(type);
      GW_ASSIGN_OR_RETURN(one_, level_.Memoize<Unrolled>(key, [&] {
        return StageOneTrip(level_.context(), loop_, types_);
      }));
      many_ = nullptr;
    }
    // Where the end is not known, running past it wastes no more than the work done so far.
    const int64_t safe =
        std::min(end_ - next_, one_->always_continues || stopped_ ? kEndless : next_);
    constexpr int64_t kFewTrips = 4;
    const int64_t trips = safe >= one_->best_trips ? one_->best_trips : kFewTrips;
    if (trips == 1 || trips > safe || trips > one_->best_trips || next_ < single_until_)
      return one_;
    if (many_ == nullptr || many_->trips != trips) {
      const Routine& one = one_->routine.value();
      GW_ASSIGN_OR_RETURN(many_,
                          level_.Memoize<Unrolled>(CacheKey("trips", one.program->id, trips),
                                                   [&] { return Repeat(one, loop_, trips); }));
    }
    return many_;
  }

  absl::Status Accept(int64_t trips, VarSpan results) {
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
    return absl::OkStatus();
  }

  Level& level_;
  const Loop& loop_;
  int64_t first_;
  int64_t next_;
  int64_t end_;
  bool stopped_ = false;  // The condition has set the end.
  int64_t single_until_ = 0;
  Vars arguments_;
  std::vector<Stacker> scans_;
  std::vector<TensorType> types_;  // That the two below are for.
  std::shared_ptr<const Unrolled> one_;
  std::shared_ptr<const Unrolled> many_;
};

// The types of the results of one trip.
absl::StatusOr<std::vector<TensorType>> TripTypes(Level& level, const Loop& loop, VarSpan state) {
  std::vector<TensorType> types = TypesOf(state);
  types.insert(types.begin(), TripNumber(loop, 0).type());
  const auto trip = [&](Level& staging, VarSpan arguments) {
    return RunOneTrip(staging, loop, arguments);
  };
  return StagingLevel::InferTypes(level.context(), trip, types);
}

absl::StatusOr<Vars> ResultsOfNoTrips(Level& level, const Loop& loop, VarSpan state) {
  Vars results(state.begin(), state.begin() + loop.carried);
  const std::vector<TensorSpec>& declared = loop.body.graph->outputs();
  if (results.size() + 1 == declared.size()) return results;
  const absl::StatusOr<std::vector<TensorType>> inferred = TripTypes(level, loop, state);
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
  arguments.insert(arguments.end(), carried.begin(), carried.end());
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
  const auto tape_is_full = [&] {
    return level.records() && stretch.trips() > 0 &&
           context.live_bytes->load() > context.max_bytes / 2;
  };
  while (!stretch.done() && !tape_is_full()) GW_RETURN_IF_ERROR(stretch.Advance());
  if (!stretch.done()) {
    // The backward pass tapes one checkpoint at a time, in an eighth of the memory.
    const int64_t bytes_per_trip =
        std::max<int64_t>((context.live_bytes->load() - bytes_before) / stretch.trips(), 1);
    const int64_t trips = std::max<int64_t>(context.max_bytes / 8 / bytes_per_trip, 1);
    while (!stretch.done()) GW_RETURN_IF_ERROR(stretch.AdvanceAsCheckpoint(trips));
  }
  return stretch.TakeResults();
}

}  // namespace gradwire
