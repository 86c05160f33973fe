#include "engine/runtime/level.h"

#include "engine/program/ops.h"

namespace gradwire {

Var::Var(Tracer tracer) : data_(std::make_shared<const Tracer>(std::move(tracer))) {}

const Var& Var::Innermost() const {
  const TracerPtr* tracer = std::get_if<TracerPtr>(&data_);
  return tracer != nullptr ? (*tracer)->inner.Innermost() : *this;
}

const TensorType& Var::type() const {
  const Tensor* concrete = tensor();
  return concrete != nullptr ? concrete->type() : staged()->type();
}

const Var::Tracer* Var::TracerOf(const Level& level) const {
  const TracerPtr* tracer = std::get_if<TracerPtr>(&data_);
  return tracer != nullptr && (*tracer)->level == &level ? tracer->get() : nullptr;
}

absl::StatusOr<Vars> Level::Apply(CacheKey key, VarSpan arguments, Formula formula) {
  for (const Var& argument : arguments) key.Add(argument.type());
  const auto build = [&] {
    Builder builder;
    Values inputs;
    for (const Var& argument : arguments) inputs.push_back(builder.Input(argument.type()));
    return builder.Build(formula(builder, inputs));
  };
  GW_ASSIGN_OR_RETURN(const ProgramPtr program, Memoize(key, build));
  return Run(program, arguments);
}

absl::StatusOr<Var> Level::Fill(const TensorType& type, int64_t value) {
  const auto fill = [&](Builder& builder, ValueSpan /*unused*/) {
    return Values{Full(builder, type, static_cast<double>(value))};
  };
  GW_ASSIGN_OR_RETURN(Vars filled, Apply(CacheKey("fill", type, value), {}, fill));
  return std::move(filled[0]);
}

}  // namespace gradwire
