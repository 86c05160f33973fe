#include "engine/runtime/level.h"

#include "engine/graph/specialize.h"
#include "engine/program/ops.h"

namespace gradwire {

Var::Var(Tracer tracer) : data_(std::make_shared<const Tracer>(std::move(tracer))) {}

const TensorType& Var::type() const {
  if (const Tensor* concrete = tensor()) return concrete->type();
  return staged() != nullptr ? staged()->type() : std::get<TracerPtr>(data_)->type;
}

absl::StatusOr<Tensor> Var::Read() const {
  if (const Tensor* concrete = tensor()) return *concrete;
  if (const Value* value = staged()) {
    absl::StatusOr<Tensor> folded = Fold(*value);
    return folded.ok() ? folded : NeedsData();
  }
  const Tracer& tracer = *std::get<TracerPtr>(data_);
  return tracer.type.rank() == tracer.inner.type().rank() ? tracer.inner.Read() : NeedsData();
}

const Var::Tracer* Var::TracerOf(const Level& level) const {
  const TracerPtr* tracer = std::get_if<TracerPtr>(&data_);
  return tracer != nullptr && (*tracer)->level == &level ? tracer->get() : nullptr;
}

std::vector<TensorType> TypesOf(VarSpan vars) {
  std::vector<TensorType> types;
  for (const Var& var : vars) types.push_back(var.type());
  return types;
}

absl::Status NeedsData() { return absl::AbortedError("a shape or a branch depends on the data"); }

absl::Status CallContext::CheckRoomFor(double bytes) const {
  const double total = static_cast<double>(live_bytes->load()) + bytes;
  if (total <= static_cast<double>(max_bytes)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the call needs ", total, " bytes of memory or more, and the limit is ", max_bytes));
}

absl::Status CallContext::CheckProgramFits(int64_t bytes) const {
  constexpr int64_t kCopies = 8;  // Alive at once, in the levels and their builders.
  constexpr int64_t kAlwaysFits = int64_t{16} << 20;
  if (bytes <= std::max(max_bytes / kCopies, kAlwaysFits)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the call's program takes ", bytes, " bytes, too many for a memory limit of ", max_bytes));
}

const Var& Level::Unwrap(const Var& value) const {
  const Var::Tracer* tracer = value.TracerOf(*this);
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): either lasts as long as `value`.
  return tracer != nullptr ? tracer->inner : value;
}

Level::Unwrapped Level::UnwrapAll(VarSpan arguments) const {
  Unwrapped unwrapped;
  unwrapped.values.reserve(2 * arguments.size());
  for (int32_t i = 0; i < std::ssize(arguments); ++i) {
    unwrapped.values.push_back(Unwrap(arguments[i]));
    if (arguments[i].TracerOf(*this) != nullptr) unwrapped.traced.push_back(i);
  }
  return unwrapped;
}

absl::StatusOr<Vars> Level::Call(const Routine& routine, VarSpan arguments) {
  Vars outputs;
  if (!routine.program->outputs.empty()) {
    GW_ASSIGN_OR_RETURN(outputs, Run(routine.program, arguments));
  }
  Vars results;
  results.reserve(routine.results.size());
  for (const size_t position : routine.results) {
    results.push_back(position < arguments.size() ? arguments[position]
                                                  : outputs[position - arguments.size()]);
  }
  return results;
}

absl::StatusOr<Vars> Level::Apply(CacheKey key, VarSpan arguments, Formula formula) {
  for (const Var& argument : arguments) key.Add(argument.type());
  const auto build = [&] {
    Builder builder;
    Values inputs;
    for (const Var& argument : arguments) inputs.push_back(builder.Input(argument.type()));
    return builder.BuildRoutine(formula(builder, inputs));
  };
  GW_ASSIGN_OR_RETURN(const auto routine, Memoize<Routine>(key, build));
  return Call(*routine, arguments);
}

absl::StatusOr<Var> Level::Compute(const CacheKey& key, VarSpan arguments,
                                   absl::FunctionRef<Value(ValueSpan)> formula) {
  const auto all = [&](Builder& /*unused*/, ValueSpan inputs) { return Values{formula(inputs)}; };
  GW_ASSIGN_OR_RETURN(Vars results, Apply(key, arguments, all));
  return std::move(results[0]);
}

absl::StatusOr<Var> Level::Fill(const TensorType& type, int64_t value) {
  const auto fill = [&](Builder& builder, ValueSpan /*unused*/) {
    return Values{Full(builder, type, static_cast<double>(value))};
  };
  GW_ASSIGN_OR_RETURN(Vars filled, Apply(CacheKey("fill", type, value), {}, fill));
  return std::move(filled[0]);
}

absl::StatusOr<Var> Level::Reshaped(const Var& value, const Dims& shape) {
  return Compute(CacheKey("reshape", DimSpan(shape)), {value},
                 [&](ValueSpan in) { return Reshape(in[0], shape); });
}

}  // namespace gradwire
