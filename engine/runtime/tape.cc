#include "engine/runtime/tape.h"

#include "absl/container/flat_hash_map.h"
#include "engine/program/ops.h"
#include "engine/runtime/stacker.h"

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

}  // namespace

// The sums so far, by slot. Rows gathered from a large tensor wait in a list until they amount to
// as many elements as it has, so making them dense never costs more than the gathers did.
class Tape::Cotangents {
 public:
  explicit Cotangents(Level& level) : level_(level) {}

  absl::Status Add(int32_t slot, Var term) { return AddTo(sums_[slot].dense, std::move(term)); }

  absl::Status AddRows(int32_t slot, const TensorType& table, int64_t axis, Var updates,
                       Var indices) {
    Sum& sum = sums_[slot];
    if (sum.rows != nullptr && sum.rows->updates.axis() != axis) GW_RETURN_IF_ERROR(Flush(sum));
    if (sum.rows == nullptr)
      sum.rows = std::make_unique<Rows>(Rows{table.shape[axis], Stacker(axis)});
    Rows& rows = *sum.rows;
    rows.count += indices.type().size();
    GW_RETURN_IF_ERROR(rows.updates.Push(level_, std::move(updates)));
    GW_RETURN_IF_ERROR(rows.indices.Push(level_, std::move(indices)));
    return rows.count >= rows.length ? Flush(sum) : absl::OkStatus();
  }

  // Absent if it is zero.
  absl::StatusOr<Var> Take(int32_t slot) {
    auto node = sums_.extract(slot);
    if (node.empty()) return Var();
    GW_RETURN_IF_ERROR(Flush(node.mapped()));
    return std::move(node.mapped().dense);
  }

 private:
  struct Rows {
    int64_t length;
    Stacker updates;
    Stacker indices{0};
    int64_t count = 0;
  };
  struct Sum {
    Var dense;
    std::unique_ptr<Rows> rows;
  };

  absl::Status AddTo(Var& sum, Var term) {
    if (sum) {
      GW_ASSIGN_OR_RETURN(term, level_.Compute(CacheKey("add"), {sum, term},
                                               [](ValueSpan in) { return in[0] + in[1]; }));
    }
    sum = std::move(term);
    return absl::OkStatus();
  }

  absl::Status Flush(Sum& sum) {
    const std::unique_ptr<Rows> rows = std::move(sum.rows);
    if (rows == nullptr) return absl::OkStatus();
    GW_ASSIGN_OR_RETURN(const Var updates, rows->updates.Take(level_));
    GW_ASSIGN_OR_RETURN(const Var indices, rows->indices.Take(level_));
    const int64_t axis = rows->updates.axis();
    const auto scatter = [&](ValueSpan in) { return ScatterAdd(in[0], in[1], axis, rows->length); };
    GW_ASSIGN_OR_RETURN(Var dense, level_.Compute(CacheKey("scatter", axis, rows->length),
                                                  {updates, indices}, scatter));
    return AddTo(sum.dense, std::move(dense));
  }

  Level& level_;
  absl::flat_hash_map<int32_t, Sum> sums_;
};

int64_t Tape::Entry::Footprint() const {
  return static_cast<int64_t>(sizeof(Entry) + saved.size() * sizeof(Var) +
                              input_slots.size() * sizeof(int32_t));
}

Tape::~Tape() {
  while (!entries_.empty()) DropLastEntry();
}

void Tape::Record(Entry entry, VarSpan arguments, const Positions& active_inputs, Vars& results,
                  const Positions& active_outputs) {
  if (active_outputs.empty()) return;
  for (const int32_t i : active_inputs)
    entry.input_slots.push_back(arguments[i].TracerOf(*this)->slot);
  entry.first_output_slot = slot_count_;
  for (const int32_t i : active_outputs) results[i] = Watch(results[i]);
  *context().live_bytes += entries_.emplace_back(std::move(entry)).Footprint();
}

void Tape::DropLastEntry() {
  *context().live_bytes -= entries_.back().Footprint();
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
  Record({.linearization = linearization, .saved = Pick(in.values, linearization->saved)},
         arguments, in.traced, results, linearization->active_outputs);
  return results;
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

absl::Status Tape::PullBackProgram(const Entry& entry, Cotangents& cotangents) {
  const Linearization& linearization = *entry.linearization;
  Positions given;
  Vars arguments = entry.saved;
  for (int32_t output = 0; output < std::ssize(linearization.active_outputs); ++output) {
    GW_ASSIGN_OR_RETURN(Var cotangent, cotangents.Take(entry.first_output_slot + output));
    if (!cotangent) continue;
    given.push_back(output);
    arguments.push_back(std::move(cotangent));
  }
  if (given.empty()) return absl::OkStatus();

  const Program& linear = *linearization.linear;
  const auto transpose = [&] { return TransposeLinear(linearization, given); };
  GW_ASSIGN_OR_RETURN(const auto transposition,
                      Memoize<Transposition>(CacheKey("transpose", linear.id, given), transpose));
  GW_ASSIGN_OR_RETURN(Vars terms, below_.Call(transposition->routine, arguments));
  auto next = std::move_iterator(terms.begin());
  for (const auto [input, axis] : transposition->reached) {
    const int32_t slot = entry.input_slots[input];
    Var term = *next++;
    const TensorType& type = linear[linear.inputs[entry.saved.size() + input]].type;
    GW_RETURN_IF_ERROR(axis == Transposition::kDense
                           ? cotangents.Add(slot, std::move(term))
                           : cotangents.AddRows(slot, type, axis, std::move(term), *next++));
  }
  return absl::OkStatus();
}

absl::Status Tape::PullBackCheckpoint(const Entry& entry, Cotangents& cotangents) {
  Vars arguments = entry.saved;
  for (int32_t output = 0; output < std::ssize(entry.replay_types); ++output) {
    GW_ASSIGN_OR_RETURN(arguments.emplace_back(),
                        cotangents.Take(entry.first_output_slot + output));
    if (arguments.back()) continue;
    GW_ASSIGN_OR_RETURN(arguments.back(), below_.Fill(entry.replay_types[output], 0));
  }
  // As a checkpoint too, or a tape below would record all that this one did not.
  GW_ASSIGN_OR_RETURN(Vars terms, below_.Checkpoint(entry.replay, arguments));
  for (size_t i = 0; i < terms.size(); ++i)
    GW_RETURN_IF_ERROR(cotangents.Add(entry.input_slots[i], std::move(terms[i])));
  return absl::OkStatus();
}

absl::StatusOr<Vars> Tape::Backward(VarSpan outputs, VarSpan cotangents, VarSpan watched,
                                    After after) {
  Cotangents sums(below_);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const Var::Tracer* tracer = outputs[i].TracerOf(*this))
      GW_RETURN_IF_ERROR(sums.Add(tracer->slot, cotangents[i]));
  }
  for (size_t i = entries_.size(); i-- > 0;) {
    const Entry& entry = entries_[i];
    GW_RETURN_IF_ERROR(entry.replay ? PullBackCheckpoint(entry, sums)
                                    : PullBackProgram(entry, sums));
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
