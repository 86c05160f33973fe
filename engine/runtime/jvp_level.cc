#include "engine/runtime/jvp_level.h"

#include "engine/autodiff/jvp.h"

namespace gradwire {

absl::StatusOr<Var> JvpLevel::TangentOf(const Var& value) {
  const Var::Tracer* tracer = value.TracerOf(*this);
  return tracer != nullptr ? tracer->tangent : below_.Fill(value.type(), 0);
}

absl::StatusOr<Vars> JvpLevel::Run(const ProgramPtr& program, VarSpan arguments) {
  Unwrapped in = UnwrapAll(arguments);
  if (in.traced.empty()) return below_.Run(program, arguments);
  for (const int32_t i : in.traced) in.values.push_back(arguments[i].TracerOf(*this)->tangent);
  const auto transform = [&] { return JvpProgram(*program, in.traced); };
  GW_ASSIGN_OR_RETURN(const auto jvp,
                      Memoize<Transformed>(CacheKey("jvp", program->id, in.traced), transform));
  GW_ASSIGN_OR_RETURN(Vars results, below_.Run(jvp->program, in.values));
  size_t next_tangent = program->outputs.size();
  for (const int32_t i : jvp->outputs)
    results[i] = Seed(results[i], std::move(results[next_tangent++]));
  results.resize(program->outputs.size());
  return results;
}

}  // namespace gradwire
