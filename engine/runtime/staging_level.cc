#include "engine/runtime/staging_level.h"

namespace gradwire {

absl::StatusOr<Routine> StagingLevel::StageIn(CallContext::Mode mode, const CallContext& call,
                                              const Function& function,
                                              absl::Span<const TensorType> types,
                                              absl::Span<const Tensor> known) {
  // Short loops of a fixed length are unrolled. Longer ones are better left to run as loops.
  constexpr int64_t kMaxUnrolledTrips = 32;
  CallContext context{
      .mode = mode, .stop = call.stop, .max_bytes = call.max_bytes, .max_trips = kMaxUnrolledTrips};
  StagingLevel level(context);
  Vars arguments;
  for (const TensorType& type : types) arguments.emplace_back(level.builder_.Input(type));
  for (size_t i = 0; i < known.size(); ++i) {
    if (known[i]) arguments[i] = Var(known[i]);
  }
  GW_ASSIGN_OR_RETURN(const Vars results, function(level, arguments));
  return level.builder_.BuildRoutine(level.Staged(results));
}

absl::StatusOr<Routine> StagingLevel::Stage(const CallContext& call, const Function& function,
                                            absl::Span<const TensorType> types) {
  return StageIn(CallContext::Mode::kStaging, call, function, types, {});
}

absl::StatusOr<std::vector<TensorType>> StagingLevel::InferTypes(const CallContext& call,
                                                                 const Function& function,
                                                                 absl::Span<const TensorType> types,
                                                                 absl::Span<const Tensor> known) {
  GW_ASSIGN_OR_RETURN(const Routine routine,
                      StageIn(CallContext::Mode::kTypesOnly, call, function, types, known));
  return routine.ResultTypes();
}

absl::StatusOr<Vars> StagingLevel::Run(const ProgramPtr& program, VarSpan arguments) {
  GW_RETURN_IF_ERROR(CheckNotStopped(context().stop));
  const Values results = builder_.Inline(*program, Staged(arguments));
  GW_RETURN_IF_ERROR(builder_.status());
  return Vars(results.begin(), results.end());
}

Values StagingLevel::Staged(VarSpan vars) {
  Values values;
  for (const Var& var : vars) {
    values.push_back(var.staged() != nullptr ? *var.staged() : builder_.Constant(*var.tensor()));
  }
  return values;
}

absl::StatusOr<Vars> Unknown(Level& level, absl::Span<const TensorType> types) {
  // Any staged value leads to the builder, where a new input is a value that nothing can fold.
  GW_ASSIGN_OR_RETURN(const Var any, level.Fill({}, 0));
  Vars values;
  for (const TensorType& type : types) {
    GW_RETURN_IF_ERROR(CheckShape(type.shape));
    values.emplace_back(any.staged()->builder().Input(type));
  }
  return values;
}

}  // namespace gradwire
