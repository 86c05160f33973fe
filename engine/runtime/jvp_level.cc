#include "engine/runtime/jvp_level.h"

#include <ranges>

#include "engine/autodiff/jvp.h"
#include "engine/autodiff/loop_rules.h"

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

absl::StatusOr<Level::Repeated> JvpLevel::Repeat(const LoopBody& body, int64_t most,
                                                 VarSpan arguments) {
  Unwrapped in = UnwrapAll(arguments);
  if (in.traced.empty()) return below_.Repeat(body, most, arguments);
  const auto transform = [&] { return JvpLoop(body, in.traced); };
  GW_ASSIGN_OR_RETURN(
      const auto jvp,
      Memoize<TransformedLoop>(CacheKey("jvp loop", body.program->id, in.traced), transform));
  for (const int32_t i : std::views::reverse(jvp->inputs)) {
    GW_ASSIGN_OR_RETURN(Var tangent, TangentOf(arguments[i]));
    in.values.insert(in.values.begin() + i + 1, std::move(tangent));
  }
  GW_ASSIGN_OR_RETURN(Repeated run, below_.Repeat(jvp->body, most, in.values));
  for (const int32_t i : jvp->outputs) {
    run.results[i] = Seed(run.results[i], std::move(run.results[i + 1]));
    run.results.erase(run.results.begin() + i + 1);
  }
  return run;
}

}  // namespace gradwire
