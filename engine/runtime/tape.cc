#include "engine/runtime/tape.h"

#include <ranges>

#include "engine/program/ops.h"

namespace gradwire {
namespace {

template <typename T>
absl::StatusOr<std::shared_ptr<const T>> Shared(absl::StatusOr<T> made) {
  if (!made.ok()) return made.status();
  return std::make_shared<const T>(*std::move(made));
}

absl::Status Accumulate(Level& level, Var& sum, Var term) {
  if (!sum) {
    sum = std::move(term);
    return absl::OkStatus();
  }
  const auto add = [](Builder& /*unused*/, ValueSpan terms) { return Values{terms[0] + terms[1]}; };
  GW_ASSIGN_OR_RETURN(Vars total, level.Apply(CacheKey("add"), {sum, term}, add));
  sum = std::move(total[0]);
  return absl::OkStatus();
}

}  // namespace

const Var& Tape::Unwrap(const Var& value) const {
  const Var::Tracer* tracer = value.TracerOf(*this);
  return tracer != nullptr ? tracer->inner : value;
}

absl::StatusOr<Vars> Tape::Run(const ProgramPtr& program, VarSpan arguments) {
  Entry entry;
  Positions active;
  Vars visible;  // The arguments, and later the results of the forward program.
  for (int32_t i = 0; i < std::ssize(arguments); ++i) {
    visible.push_back(Unwrap(arguments[i]));
    if (const Var::Tracer* tracer = arguments[i].TracerOf(*this)) {
      active.push_back(i);
      entry.input_slots.push_back(tracer->slot);
    }
  }
  if (active.empty()) return below_.Run(program, visible);

  const auto linearize = [&] { return Shared(Linearize(*program, active)); };
  GW_ASSIGN_OR_RETURN(entry.linearization,
                      Memoize(CacheKey("linearize", program->id, active), linearize));
  GW_ASSIGN_OR_RETURN(Vars results, below_.Run(entry.linearization->forward, visible));
  visible.insert(visible.end(), results.begin(), results.end());
  entry.saved = Pick(visible, entry.linearization->saved);
  entry.first_output_slot = slot_count_;
  results.resize(program->outputs.size());
  for (const int32_t output : entry.linearization->active_outputs) {
    results[output] = Watch(std::move(results[output]));
  }
  entries_.push_back(std::move(entry));
  return results;
}

absl::Status Tape::PullBack(const Entry& entry, Vars& cotangents) {
  const Linearization& linearization = *entry.linearization;
  Positions given;
  Vars arguments = entry.saved;
  for (int32_t output = 0; output < std::ssize(linearization.active_outputs); ++output) {
    if (Var cotangent = std::exchange(cotangents[entry.first_output_slot + output], {})) {
      given.push_back(output);
      arguments.push_back(std::move(cotangent));
    }
  }
  if (given.empty()) return absl::OkStatus();

  const auto transpose = [&] { return Shared(TransposeLinear(linearization, given)); };
  GW_ASSIGN_OR_RETURN(const auto transposition,
                      Memoize(CacheKey("transpose", linearization.linear->id, given), transpose));
  GW_ASSIGN_OR_RETURN(Vars terms, below_.Run(transposition->program, arguments));
  for (size_t i = 0; i < terms.size(); ++i) {
    Var& sum = cotangents[entry.input_slots[transposition->reached[i]]];
    GW_RETURN_IF_ERROR(Accumulate(below_, sum, std::move(terms[i])));
  }
  return absl::OkStatus();
}

absl::StatusOr<Vars> Tape::Backward(const Var& output, Var cotangent, VarSpan watched) {
  Vars cotangents(slot_count_);
  if (const Var::Tracer* tracer = output.TracerOf(*this))
    cotangents[tracer->slot] = std::move(cotangent);
  for (const Entry& entry : std::views::reverse(entries_))
    GW_RETURN_IF_ERROR(PullBack(entry, cotangents));
  Vars gradients;
  for (const Var& value : watched) {
    Var& gradient = gradients.emplace_back(cotangents[value.TracerOf(*this)->slot]);
    if (!gradient) {
      GW_ASSIGN_OR_RETURN(gradient, below_.Fill(value.type(), 0));
    }
  }
  return gradients;
}

}  // namespace gradwire
