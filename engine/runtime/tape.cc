#include "engine/runtime/tape.h"

#include <algorithm>

#include "engine/program/ops.h"
#include "engine/runtime/cotangent_sums.h"

namespace gradwire {
namespace {

// Runs `function` again, under a tape of its own, and goes backward through it.
absl::StatusOr<Vars> Replay(Level& level, const Level::Function& function,
                            const Positions& active_inputs, const Positions& active_outputs,
                            VarSpan arguments) {
  const VarSpan cotangents = arguments.last(active_outputs.size());
  Vars inputs(arguments.begin(), cotangents.begin());
  Tape tape(&level);
  for (const int32_t i : active_inputs) inputs[i] = tape.Watch(inputs[i]);
  // These trips were counted the first time.
  const int64_t trips = std::exchange(level.context().trips, 0);
  GW_ASSIGN_OR_RETURN(const Vars results, function(tape, inputs));
  level.context().trips = trips;
  return tape.Backward(Pick(results, active_outputs), cotangents, Pick(inputs, active_inputs));
}

// (updates, indices), each with a row for each trip -> the same as one list along `axis`
Values JoinTrips(ValueSpan in, int64_t axis) {
  Dims order = AllAxes(in[0]);
  std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
  Dims shape = RowType(in[0].type()).shape;
  shape[axis] = in[1].size();
  return {Reshape(Transpose(in[0], order), shape), Reshape(in[1], {in[1].size()})};
}

Vars Joined(Vars first, VarSpan second) {
  first.append_range(second);
  return first;
}

}  // namespace

Tape::~Tape() {
  while (!entries_.empty()) DropLastEntry();
}

int64_t Tape::FirstUse(uint64_t program, int64_t bytes) {
  return programs_.insert(program).second ? bytes : 0;
}

void Tape::Record(Entry entry, VarSpan arguments, const Positions& active_inputs, Vars& results,
                  const Positions& active_outputs) {
  if (active_outputs.empty()) return;
  entry.input_slots.reserve(active_inputs.size());
  for (const int32_t i : active_inputs) {
    // A loop can make active a carried value that starts as a constant. Nothing reads its slot.
    const Var::Tracer* tracer = arguments[i].TracerOf(*this);
    entry.input_slots.push_back(tracer != nullptr ? tracer->slot : slot_count_++);
  }
  entry.first_output_slot = slot_count_;
  entry.output_count = static_cast<int32_t>(active_outputs.size());
  for (const int32_t i : active_outputs) results[i] = Watch(results[i]);
  entry.bytes += static_cast<int64_t>(sizeof(Entry) + entry.saved.size() * sizeof(Var) +
                                      entry.input_slots.size() * sizeof(int32_t));
  *context().live_bytes += entries_.emplace_back(std::move(entry)).bytes;
}

void Tape::DropLastEntry() {
  *context().live_bytes -= entries_.back().bytes;
  entries_.pop_back();
}

absl::StatusOr<Vars> Tape::Run(const ProgramPtr& program, VarSpan arguments) {
  Unwrapped in = UnwrapAll(arguments);
  if (in.traced.empty()) return below_.Run(program, arguments);
  const auto linearize = [&] { return Linearize(*program, in.traced); };
  GW_ASSIGN_OR_RETURN(
      const auto linearization,
      Memoize<Linearization>(CacheKey("linearize", program->id, in.traced), linearize));
  GW_ASSIGN_OR_RETURN(Vars results, below_.Run(linearization->forward, in.values));
  in.values.insert(in.values.end(), results.begin(), results.end());
  results.resize(program->outputs.size());
  Record({.linearization = linearization,
          .saved = Pick(in.values, linearization->saved),
          .bytes = FirstUse(program->id, linearization->bytes)},
         arguments, in.traced, results, linearization->active_outputs);
  return results;
}

absl::StatusOr<Level::Repeated> Tape::Repeat(const LoopBody& body, int64_t most,
                                             VarSpan arguments) {
  Unwrapped in = UnwrapAll(arguments);
  if (in.traced.empty()) return below_.Repeat(body, most, arguments);
  const auto linearize = [&] { return LinearizeLoop(body, in.traced); };
  GW_ASSIGN_OR_RETURN(const auto loop,
                      Memoize<LoopLinearization>(
                          CacheKey("linearize loop", body.program->id, in.traced), linearize));
  GW_ASSIGN_OR_RETURN(Repeated run, below_.Repeat(loop->forward, most, in.values));
  Vars saved = Pick(Joined(std::move(in.values), run.results), loop->saved);
  run.results.resize(body.output_count());
  Record({.loop = loop,
          .trips = run.trips,
          .saved = std::move(saved),
          .bytes = FirstUse(body.program->id, loop->trip.bytes)},
         arguments, loop->active_inputs, run.results, loop->trip.active_outputs);
  return run;
}

absl::StatusOr<Vars> Tape::Checkpoint(const Function& function, VarSpan arguments) {
  Unwrapped in = UnwrapAll(arguments);
  GW_ASSIGN_OR_RETURN(Vars results, below_.Checkpoint(function, in.values));
  if (in.traced.empty()) return results;
  Entry entry{.saved = std::move(in.values)};
  Positions floats;
  for (int32_t i = 0; i < std::ssize(results); ++i) {
    if (!IsFloat(results[i].type().dtype)) continue;
    floats.push_back(i);
    entry.replay_types.push_back(results[i].type());
  }
  entry.replay = [function, active = in.traced, floats](Level& level, VarSpan all) {
    return Replay(level, function, active, floats, all);
  };
  Record(std::move(entry), arguments, in.traced, results, floats);
  return results;
}

absl::Status Tape::PullBack(const Entry& entry, CotangentSums& sums) {
  Given given;
  for (int32_t output = 0; output < entry.output_count; ++output) {
    GW_ASSIGN_OR_RETURN(Var cotangent, sums.Take(entry.first_output_slot + output));
    if (!cotangent) continue;
    given.outputs.push_back(output);
    given.cotangents.push_back(std::move(cotangent));
  }
  if (given.outputs.empty()) return absl::OkStatus();
  if (entry.replay) return PullBackCheckpoint(entry, given, sums);
  return entry.loop ? PullBackLoop(entry, given, sums) : PullBackProgram(entry, given, sums);
}

absl::Status Tape::PullBackProgram(const Entry& entry, const Given& given, CotangentSums& sums) {
  const Program& linear = *entry.linearization->linear;
  const auto transpose = [&] { return TransposeLinear(*entry.linearization, given.outputs); };
  GW_ASSIGN_OR_RETURN(
      const auto transposition,
      Memoize<Transposition>(CacheKey("transpose", linear.id, given.outputs), transpose));
  GW_ASSIGN_OR_RETURN(Vars terms,
                      below_.Call(transposition->routine, Joined(entry.saved, given.cotangents)));
  auto next = std::move_iterator(terms.begin());
  for (const auto [input, axis] : transposition->reached) {
    const int32_t slot = entry.input_slots[input];
    Var term = *next++;
    const TensorType& type = linear[linear.inputs[entry.saved.size() + input]].type;
    GW_RETURN_IF_ERROR(axis == Transposition::kDense
                           ? sums.Add(slot, std::move(term))
                           : sums.AddRows(slot, type, axis, std::move(term), *next++));
  }
  return absl::OkStatus();
}

absl::Status Tape::PullBackLoop(const Entry& entry, const Given& given, CotangentSums& sums) {
  const LoopLinearization& loop = *entry.loop;
  const auto transpose = [&] { return TransposeLoop(loop, given.outputs); };
  GW_ASSIGN_OR_RETURN(
      const auto backward,
      Memoize<LoopTransposition>(
          CacheKey("transpose loop", loop.forward.program->id, given.outputs), transpose));
  GW_ASSIGN_OR_RETURN(const Vars zeros, below_.Call(backward->zeros, {}));
  const Vars arguments =
      Pick(Joined(Joined(entry.saved, given.cotangents), zeros), backward->arguments);
  GW_ASSIGN_OR_RETURN(Repeated run, below_.Repeat(backward->body, entry.trips, arguments));
  VarSpan terms = run.results;
  for (const auto [input, axis] : backward->reached) {
    const int32_t slot = entry.input_slots[input];
    if (axis == Transposition::kDense) {
      GW_RETURN_IF_ERROR(sums.Add(slot, terms[0]));
      terms.remove_prefix(1);
      continue;
    }
    const auto join = [&](Builder& /*unused*/, ValueSpan in) { return JoinTrips(in, axis); };
    GW_ASSIGN_OR_RETURN(const Vars rows,
                        below_.Apply(CacheKey("join trips", axis), terms.first(2), join));
    const TensorType& table = loop.forward.input_type(loop.active_inputs[input]);
    GW_RETURN_IF_ERROR(sums.AddRows(slot, table, axis, rows[0], rows[1]));
    terms.remove_prefix(2);
  }
  return absl::OkStatus();
}

absl::Status Tape::PullBackCheckpoint(const Entry& entry, const Given& given, CotangentSums& sums) {
  Vars cotangents(entry.output_count);
  for (size_t i = 0; i < given.outputs.size(); ++i) {
    cotangents[given.outputs[i]] = given.cotangents[i];
  }
  for (size_t i = 0; i < cotangents.size(); ++i) {
    if (cotangents[i]) continue;
    GW_ASSIGN_OR_RETURN(cotangents[i], below_.Fill(entry.replay_types[i], 0));
  }
  // As a checkpoint too, or a tape below would record all that this one did not.
  GW_ASSIGN_OR_RETURN(Vars terms, below_.Checkpoint(entry.replay, Joined(entry.saved, cotangents)));
  for (size_t i = 0; i < terms.size(); ++i) {
    GW_RETURN_IF_ERROR(sums.Add(entry.input_slots[i], std::move(terms[i])));
  }
  return absl::OkStatus();
}

absl::StatusOr<Vars> Tape::Backward(VarSpan outputs, VarSpan cotangents, VarSpan watched,
                                    After after) {
  CotangentSums sums(&below_);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const Var::Tracer* tracer = outputs[i].TracerOf(*this))
      GW_RETURN_IF_ERROR(sums.Add(tracer->slot, cotangents[i]));
  }
  for (size_t i = entries_.size(); i-- > 0;) {
    GW_RETURN_IF_ERROR(PullBack(entries_[i], sums));
    if (after == After::kRelease) DropLastEntry();
  }
  Vars gradients;
  for (const Var& value : watched) {
    GW_ASSIGN_OR_RETURN(gradients.emplace_back(), sums.Take(value.TracerOf(*this)->slot));
    if (gradients.back()) continue;
    GW_ASSIGN_OR_RETURN(gradients.back(), below_.Fill(value.type(), 0));
  }
  return gradients;
}

}  // namespace gradwire
