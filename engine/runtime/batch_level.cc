#include "engine/runtime/batch_level.h"

#include "engine/autodiff/batch.h"
#include "engine/program/ops.h"

namespace gradwire {

Var BatchLevel::Split(const Var& rows) {
  TensorType type = rows.type();
  size_ = type.shape.front();
  type.shape.erase(type.shape.begin());
  return Var({this, rows, std::move(type)});
}

absl::StatusOr<Var> BatchLevel::Stack(const Var& value) {
  if (!size_ || value.TracerOf(*this) != nullptr) return Unwrap(value);
  Dims shape = value.type().shape;
  shape.insert(shape.begin(), *size_);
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

}  // namespace gradwire
