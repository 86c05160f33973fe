#include "engine/runtime/batch_level.h"

#include "engine/autodiff/batch.h"
#include "engine/autodiff/loop_rules.h"
#include "engine/program/ops.h"

namespace gradwire {

Var BatchLevel::Split(const Var& rows) {
  size_ = rows.type().shape.front();
  return Var({this, rows, RowType(rows.type())});
}

absl::StatusOr<Var> BatchLevel::Stack(const Var& value) {
  if (!size_ || value.TracerOf(*this) != nullptr) return Unwrap(value);
  const Dims shape = Joined({*size_}, value.type().shape);
  return below_.Compute(CacheKey("repeat", *size_), {value},
                        [&](ValueSpan in) { return BroadcastTo(in[0], shape); });
}

absl::StatusOr<Vars> BatchLevel::Run(const ProgramPtr& program, VarSpan arguments) {
  if (!size_) return below_.Run(program, arguments);
  const int64_t size = *size_;
  const Unwrapped in = UnwrapAll(arguments);
  if (in.traced.empty()) return below_.Run(program, arguments);
  const auto transform = [&] { return Batch(*program, in.traced, size); };
  GW_ASSIGN_OR_RETURN(
      const auto batched,
      Memoize<Transformed>(CacheKey("batch", program->id, in.traced, size), transform));
  GW_ASSIGN_OR_RETURN(Vars results, below_.Run(batched->program, in.values));
  for (const int32_t i : batched->outputs) results[i] = Split(results[i]);
  return results;
}

absl::StatusOr<Var> BatchLevel::SwapFirstAxes(const Var& rows) {
  return below_.Compute(CacheKey("swap"), {rows}, [](ValueSpan in) {
    Dims order = AllAxes(in[0]);
    std::swap(order[0], order[1]);
    return Transpose(in[0], order);
  });
}

absl::StatusOr<Level::Repeated> BatchLevel::Repeat(const LoopBody& body, int64_t most,
                                                   VarSpan arguments) {
  if (!size_) return below_.Repeat(body, most, arguments);
  const int64_t size = *size_;
  Unwrapped in = UnwrapAll(arguments);
  if (in.traced.empty()) return below_.Repeat(body, most, arguments);
  const auto transform = [&] { return BatchLoop(body, in.traced, size); };
  GW_ASSIGN_OR_RETURN(const auto batched,
                      Memoize<TransformedLoop>(
                          CacheKey("batch loop", body.program->id, in.traced, size), transform));
  // Each value of the batch would end on a trip of its own.
  if (body.ends == LoopBody::Ends::kWhenFalse && batched->inputs[0] == 0) return NeedsData();
  for (const int32_t i : batched->inputs) {
    GW_ASSIGN_OR_RETURN(in.values[i],
                        body.is_scanned(i) ? SwapFirstAxes(in.values[i]) : Stack(arguments[i]));
  }
  GW_ASSIGN_OR_RETURN(Repeated run, below_.Repeat(batched->body, most, in.values));
  for (const int32_t i : batched->outputs) {
    Var& result = run.results[i];
    GW_ASSIGN_OR_RETURN(result, i < body.carried ? result : SwapFirstAxes(result));
    result = Split(result);
  }
  return run;
}

absl::StatusOr<Vars> BatchLevel::Checkpoint(const Function& function, VarSpan arguments) {
  return UnwrapAll(arguments).traced.empty() ? below_.Checkpoint(function, arguments)
                                             : function(*this, arguments);
}

}  // namespace gradwire
