#include "engine/autodiff/loop_rules.h"

#include <algorithm>

#include "engine/autodiff/batch.h"
#include "engine/autodiff/jvp.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

bool Has(const Positions& sorted, int32_t position) {
  return std::ranges::binary_search(sorted, position);
}

// Adds the carried values among `outputs` to `inputs`, and says whether that added any.
bool CarryOver(const LoopBody& body, const Positions& outputs, Positions& inputs) {
  Positions both;
  std::ranges::set_union(
      inputs,
      std::ranges::subrange(outputs.begin(), std::ranges::lower_bound(outputs, body.carried)),
      std::back_inserter(both));
  return std::exchange(inputs, both) != both;
}

// The outputs that a transformed body must give: a carried one whenever it takes one.
Positions TouchedOutputs(const LoopBody& body, const Positions& inputs, const Positions& outputs) {
  Positions touched(inputs.begin(), std::ranges::lower_bound(inputs, body.carried));
  touched.insert(touched.end(), std::ranges::lower_bound(outputs, body.carried), outputs.end());
  return touched;
}

Values InputsOf(const Program& program, Builder& builder) {
  Values inputs;
  for (const ValueId input : program.inputs) inputs.push_back(builder.Input(program[input].type));
  return inputs;
}

// Some of the inputs of a transposed loop, with the positions of their arguments.
struct Parameters {
  Values values;
  Positions arguments;

  Value Add(Value value, size_t argument) {
    arguments.push_back(static_cast<int32_t>(argument));
    return values.emplace_back(value);
  }
  void Append(const Parameters& more) {
    for (size_t i = 0; i < more.values.size(); ++i) Add(more.values[i], more.arguments[i]);
  }
};

class LoopTransposer {
 public:
  LoopTransposer(const LoopLinearization& loop, const Positions& given)
      : loop_(loop), forward_(loop.forward), given_(given) {}

  absl::StatusOr<LoopTransposition> Run() {
    TakeSaved();
    TakeCotangents();
    GW_ASSIGN_OR_RETURN(const Transposition trip, TransposeLinear(loop_.trip, trip_given_));
    const Values terms = builder_.Inline(trip.routine, trip_arguments_);
    GW_RETURN_IF_ERROR(builder_.status());
    auto next = terms.begin();
    for (const Transposition::Reached reached : trip.reached) {
      const Value term = *next++;
      Give(reached, term, reached.scatter_axis == Transposition::kDense ? Value() : *next++);
    }

    LoopTransposition result{.body = {.carried = static_cast<int32_t>(carried_.values.size()),
                                      .scanned = static_cast<int32_t>(scanned_.values.size()),
                                      .reverse = !forward_.reverse}};
    carried_.Append(scanned_);
    carried_.Append(fixed_);
    next_.append_range(rows_);
    reached_.append_range(reached_in_rows_);
    GW_ASSIGN_OR_RETURN(result.body.program, builder_.Extract(carried_.values, next_));
    GW_ASSIGN_OR_RETURN(result.zeros, zeros_builder_.BuildRoutine(zeros_));
    result.arguments = std::move(carried_.arguments);
    result.reached = std::move(reached_);
    return result;
  }

 private:
  void TakeSaved() {
    const Program& linear = *loop_.trip.linear;
    for (size_t i = 0; i < loop_.saved.size(); ++i) {
      Parameters& kind = loop_.HasRows(loop_.saved[i]) ? scanned_ : fixed_;
      trip_arguments_.push_back(kind.Add(builder_.Input(linear[linear.inputs[i]].type), i));
    }
  }

  // Carries a cotangent or a sum for an active input, which stays zero unless Give says otherwise.
  Value Carry(int32_t active) {
    const TensorType& type = forward_.input_type(loop_.active_inputs[active]);
    const size_t zero = loop_.saved.size() + given_.size() + zeros_.size();
    zeros_.push_back(Full(zeros_builder_, type, 0));
    next_.push_back(Full(builder_, type, 0));
    reached_.push_back({active});
    return carried_.Add(builder_.Input(type), zero);
  }

  // The carried inputs come first among the active ones, so each has the same position here.
  void TakeCotangents() {
    const Positions& inputs = loop_.active_inputs;
    for (int32_t i = 0; i < std::ssize(inputs) && inputs[i] < forward_.carried; ++i) Carry(i);
    for (int32_t i = 0; i < std::ssize(loop_.trip.active_outputs); ++i) {
      const int32_t output = loop_.trip.active_outputs[i];
      const size_t argument =
          loop_.saved.size() + (std::ranges::lower_bound(given_, i) - given_.begin());
      if (output < forward_.carried) {
        const size_t place = std::ranges::lower_bound(inputs, output) - inputs.begin();
        if (Has(given_, i)) carried_.arguments[place] = static_cast<int32_t>(argument);
        trip_arguments_.push_back(carried_.values[place]);
      } else if (Has(given_, i)) {
        trip_arguments_.push_back(
            scanned_.Add(builder_.Input(forward_.output_type(output)), argument));
      } else {
        continue;
      }
      trip_given_.push_back(i);
    }
  }

  // What one trip sends to an active input. With `indices`, the term holds the rows at those.
  void Give(Transposition::Reached reached, Value term, Value indices) {
    const int32_t input = loop_.active_inputs[reached.input];
    const int64_t axis = reached.scatter_axis;
    if (indices && forward_.is_fixed(input)) {
      rows_.insert(rows_.end(), {term, indices});
      reached_in_rows_.push_back(reached);
      return;
    }
    if (indices) term = ScatterAdd(term, indices, axis, forward_.input_type(input).shape[axis]);
    if (forward_.is_fixed(input)) {
      const Value sum = Carry(reached.input) + term;
      next_.back() = sum;
    } else if (forward_.is_scanned(input)) {
      rows_.push_back(term);
      reached_in_rows_.push_back({reached.input});
    } else {
      next_[reached.input] = term;
    }
  }

  const LoopLinearization& loop_;
  const LoopBody& forward_;
  const Positions& given_;
  Builder builder_;
  Parameters carried_;
  Parameters scanned_;
  Parameters fixed_;
  Positions trip_given_;
  Values trip_arguments_;
  Values next_;  // The carried values after a trip.
  Values rows_;
  std::vector<Transposition::Reached> reached_;
  std::vector<Transposition::Reached> reached_in_rows_;
  Builder zeros_builder_;
  Values zeros_;
};

}  // namespace

absl::StatusOr<TransformedLoop> JvpLoop(const LoopBody& body, Positions active) {
  Transformed trip;
  do {
    GW_ASSIGN_OR_RETURN(trip, JvpProgram(*body.program, active));
  } while (CarryOver(body, trip.outputs, active));

  TransformedLoop result{body, active, TouchedOutputs(body, active, trip.outputs)};
  Builder builder;
  Duals inputs;
  for (int32_t i = 0; i < body.input_count(); ++i) {
    inputs.primals.push_back(builder.Input(body.input_type(i)));
    inputs.tangents.push_back(Has(active, i) ? builder.Input(body.input_type(i)) : Value());
    if (Has(active, i) && !body.is_fixed(i)) {
      ++(body.is_scanned(i) ? result.body.scanned : result.body.carried);
    }
  }
  const auto [primals, tangents] = Jvp(builder, *body.program, inputs);
  Values outputs;
  for (int32_t i = 0; i < body.output_count(); ++i) {
    outputs.push_back(primals[i]);
    if (!Has(result.outputs, i)) continue;
    outputs.push_back(tangents[i] ? tangents[i] : Full(builder, body.output_type(i), 0));
  }
  GW_ASSIGN_OR_RETURN(result.body.program, builder.Build(outputs));
  return result;
}

absl::StatusOr<TransformedLoop> BatchLoop(const LoopBody& body, Positions batched, int64_t size) {
  Transformed trip;
  do {
    GW_ASSIGN_OR_RETURN(trip, Batch(*body.program, batched, size));
  } while (CarryOver(body, trip.outputs, batched));

  TransformedLoop result{body, batched, TouchedOutputs(body, batched, trip.outputs)};
  Builder builder;
  const Values inputs = InputsOf(*trip.program, builder);
  Values outputs = builder.Inline(*trip.program, inputs);
  for (int32_t i = 0; i < body.carried; ++i)
    outputs[i] = BroadcastTo(outputs[i], inputs[i].shape());
  GW_ASSIGN_OR_RETURN(result.body.program, builder.Build(outputs));
  return result;
}

absl::StatusOr<LoopLinearization> LinearizeLoop(const LoopBody& body, Positions active) {
  LoopLinearization result{.forward = body};
  do {
    GW_ASSIGN_OR_RETURN(result.trip, Linearize(*body.program, active, body.carried));
  } while (CarryOver(body, result.trip.active_outputs, active));
  result.active_inputs = std::move(active);

  Builder builder;
  Values visible = InputsOf(*body.program, builder);
  Values outputs = builder.Inline(*result.trip.forward, visible);
  visible.append_range(outputs);
  for (const int32_t position : result.trip.saved) {
    // A carried value lasts only a trip, so it has to be stacked.
    const int32_t index = position < body.input_count() ? position : position - body.input_count();
    result.saved.push_back(index < body.carried
                               ? body.input_count() + static_cast<int32_t>(outputs.size())
                               : position);
    if (index < body.carried) outputs.push_back(visible[position]);
  }
  GW_ASSIGN_OR_RETURN(result.forward.program, builder.Build(outputs));
  return result;
}

absl::StatusOr<LoopTransposition> TransposeLoop(const LoopLinearization& loop,
                                                const Positions& given) {
  return LoopTransposer(loop, given).Run();
}

}  // namespace gradwire
