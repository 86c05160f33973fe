#include "engine/runtime/stacker.h"

#include "engine/program/ops.h"

namespace gradwire {

absl::Status Stacker::Push(Level& level, Var part) {
  constexpr int64_t kBase = 32;
  parts_.push_back(std::move(part));
  for (int64_t count = ++pushed_; count % kBase == 0; count /= kBase)
    GW_RETURN_IF_ERROR(JoinLast(level, kBase));
  return absl::OkStatus();
}

absl::StatusOr<Var> Stacker::Take(Level& level) {
  if (parts_.size() > 1) GW_RETURN_IF_ERROR(JoinLast(level, parts_.size()));
  pushed_ = 0;
  return std::exchange(parts_, {}).front();
}

absl::Status Stacker::JoinLast(Level& level, size_t count) {
  GW_ASSIGN_OR_RETURN(Var joined,
                      level.Compute(CacheKey("join", axis_), VarSpan(parts_).last(count),
                                    [&](ValueSpan parts) { return Concat(parts, axis_); }));
  parts_.resize(parts_.size() - count);
  parts_.push_back(std::move(joined));
  return absl::OkStatus();
}

}  // namespace gradwire
