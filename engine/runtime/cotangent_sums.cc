#include "engine/runtime/cotangent_sums.h"

#include "engine/program/ops.h"

namespace gradwire {

absl::Status CotangentSums::AddRows(int32_t slot, const TensorType& table, int64_t axis,
                                    Var updates, Var indices) {
  Sum& sum = sums_[slot];
  if (sum.rows != nullptr && sum.rows->updates.axis() != axis) GW_RETURN_IF_ERROR(Flush(sum));
  if (sum.rows == nullptr) {
    sum.rows = std::make_unique<Rows>(Rows{table.shape[axis], Stacker(axis)});
  }
  Rows& rows = *sum.rows;
  rows.count += indices.type().size();
  GW_RETURN_IF_ERROR(rows.updates.Push(level_, std::move(updates)));
  GW_RETURN_IF_ERROR(rows.indices.Push(level_, std::move(indices)));
  return rows.count >= rows.length ? Flush(sum) : absl::OkStatus();
}

absl::StatusOr<Var> CotangentSums::Take(int32_t slot) {
  auto node = sums_.extract(slot);
  if (node.empty()) return Var();
  GW_RETURN_IF_ERROR(Flush(node.mapped()));
  return std::move(node.mapped().dense);
}

absl::Status CotangentSums::AddTo(Var& sum, Var term) {
  if (sum) {
    GW_ASSIGN_OR_RETURN(term, level_.Compute(CacheKey("add"), {sum, term},
                                             [](ValueSpan in) { return in[0] + in[1]; }));
  }
  sum = std::move(term);
  return absl::OkStatus();
}

absl::Status CotangentSums::Flush(Sum& sum) {
  const std::unique_ptr<Rows> rows = std::move(sum.rows);
  if (rows == nullptr) return absl::OkStatus();
  GW_ASSIGN_OR_RETURN(const Var updates, rows->updates.Take(level_));
  GW_ASSIGN_OR_RETURN(const Var indices, rows->indices.Take(level_));
  const int64_t axis = rows->updates.axis();
  const auto scatter = [&](ValueSpan in) { return ScatterAdd(in[0], in[1], axis, rows->length); };
  GW_ASSIGN_OR_RETURN(Var dense, level_.Compute(CacheKey("scatter", axis, rows->length),
                                                {updates, indices}, scatter));
  return AddTo(sum.dense, std::move(dense));
}

}  // namespace gradwire
