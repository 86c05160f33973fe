#include "engine/runtime/eager_level.h"

namespace gradwire {

absl::StatusOr<Vars> EagerLevel::Run(const ProgramPtr& program, VarSpan arguments) {
  constexpr int64_t kBytesPerTensor = 256;  // What even an empty one takes.
  const auto compile = [&] { return device_.Compile(program, {}); };
  GW_ASSIGN_OR_RETURN(const auto plan, Memoize<Plan>(CacheKey("plan", program->id), compile));
  GW_RETURN_IF_ERROR(context().CheckRoomFor(static_cast<double>(plan->cost().run_bytes)));
  absl::InlinedVector<const Tensor*, 16> inputs;
  for (const Var& argument : arguments) inputs.push_back(argument.tensor());
  absl::InlinedVector<Tensor, 8> outputs(program->outputs.size());
  GW_RETURN_IF_ERROR(plan->Run(inputs, absl::MakeSpan(outputs), context().stop));
  Vars results;
  results.reserve(outputs.size());
  for (Tensor& output : outputs) {
    output.buffer().ChargeTo(context().live_bytes, output.type().bytes() + kBytesPerTensor);
    results.emplace_back(std::move(output));
  }
  return results;
}

}  // namespace gradwire
