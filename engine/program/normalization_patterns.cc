#include "engine/program/normalization_patterns.h"

#include "engine/program/layer.h"

namespace gradwire {
namespace {

// What `mean` averages, if it does so over the axes from `first_axis` to the last.
struct Averaged {
  Value terms;
  int64_t first_axis = 0;
  bool operator==(const Averaged&) const = default;
};

Averaged MatchMean(Value mean) {
  if (mean.op() != Op::kDiv || mean.operand(0).op() != Op::kReduceSum) return {};
  const Value sum = mean.operand(0);
  const Value terms = sum.operand(0);
  const Dims& axes = sum.instruction().attributes;
  const int64_t count = terms.size() / sum.size();
  if (mean.shape() != sum.shape() || axes[0] + axes[1] != terms.rank() ||
      mean.operand(1).uniform() != static_cast<double>(count)) {
    return {};
  }
  return {terms, axes[0]};
}

// x / Sqrt(Mean(x * x) + epsilon), where x may be something less its own mean.
Value MatchQuotient(Value x, Value root) {
  if (root.op() != Op::kSqrt || root.operand(0).op() != Op::kAdd) return {};
  const Value sum = root.operand(0);
  const int side = sum.operand(0).uniform() ? 0 : 1;
  const std::optional<double> epsilon = sum.operand(side).uniform();
  const auto [squares, first_axis] = MatchMean(sum.operand(1 - side));
  if (!epsilon || !squares || !IsFloat(x.dtype()) || root.rank() != x.rank() ||
      squares.op() != Op::kMul || squares.operand(0) != x || squares.operand(1) != x) {
    return {};
  }
  const bool centred =
      x.op() == Op::kSub && MatchMean(x.operand(1)) == Averaged{x.operand(0), first_axis};
  return Normalize(centred ? x.operand(0) : x, first_axis, {centred, *epsilon});
}

Value MatchProduct(Value x, Value factor) {
  const bool is_reciprocal = factor.op() == Op::kDiv && factor.operand(0).uniform() == 1;
  return is_reciprocal ? MatchQuotient(x, factor.operand(1)) : Value();
}

}  // namespace

Value MatchNormalization(Op op, Value a, Value b) {
  if (op == Op::kDiv) return MatchQuotient(a, b);
  const Value match = MatchProduct(a, b);
  return match ? match : MatchProduct(b, a);
}

}  // namespace gradwire
