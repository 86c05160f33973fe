#include "engine/compile/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/program/ops.h"

namespace gradwire {
namespace {

using Readers = absl::FunctionRef<int(Value)>;

// Takes a constant factor or divisor off `x`, and gathers it in `scale`.
Value Unscaled(Value x, double& scale) {
  if (x.op() == Op::kReshape) return Reshape(Unscaled(x.operand(0), scale), x.shape());
  const bool divides = x.op() == Op::kDiv;
  if (x.op() != Op::kMul && !divides) return x;
  const int side = !divides && x.operand(0).uniform() ? 0 : 1;
  const std::optional<double> number = x.operand(side).uniform();
  if (!number || x.operand(1 - side).shape() != x.shape()) return x;
  const double gathered = divides ? scale / *number : scale * *number;
  // Without a larger or smaller factor, the product could leave the range of a float.
  if (std::isnan(gathered) || std::abs(gathered) < 0x1p-10 || std::abs(gathered) > 0x1p10) return x;
  scale = gathered;
  return x.operand(1 - side);
}

// p, if `x` is Select(IsNaN(p), 0, p) and nothing else reads p.
Value WithoutNanGuard(Value x, Readers readers) {
  if (x.op() != Op::kSelect || x.operand(1).uniform() != 0 || x.operand(0).op() != Op::kNot)
    return {};
  const Value p = x.operand(2);
  const Value is_number = x.operand(0).operand(0);
  const bool matches = is_number.op() == Op::kEqual && is_number.operand(0) == p &&
                       is_number.operand(1) == p && p.shape() == x.shape();
  return matches && readers(p) == 3 && readers(is_number) == 1 && readers(x.operand(0)) == 1
             ? p
             : Value();
}

class Matcher {
 public:
  explicit Matcher(Readers readers) : readers_(readers) {}

  Value Match(Value product) {
    if (product.op() != Op::kMatMul || product.instruction().attributes[0] != 0 ||
        readers_(product.operand(0)) != 1) {
      return {};
    }
    const Value guarded = WithoutNanGuard(product.operand(0), readers_);
    const Value weights = guarded ? guarded : product.operand(0);
    attention_.zeroes_nan = static_cast<bool>(guarded);
    if (weights.op() != Op::kSoftmax || weights.rank() != product.rank() ||
        !MatchScores(weights.operand(0))) {
      return {};
    }
    stack_.assign(weights.shape().begin(), weights.shape().end() - 2);
    attention_.queries = weights.shape()[stack_.size()];
    attention_.keys = weights.shape().back();
    attention_.value_depth = product.shape().back();
    const Dims& transposed = scores_.instruction().attributes;
    const Value q = scores_.operand(0);
    attention_.depth = q.shape()[q.rank() - (transposed[0] != 0 ? 2 : 1)];
    if (std::max(attention_.depth, attention_.value_depth) > Attention::kMaxDepth ||
        IsHalf(scores_.operand(1).dtype()) || IsHalf(product.operand(1).dtype())) {
      return {};
    }

    AddFactor(q, transposed[0] != 0, true);
    AddFactor(scores_.operand(1), transposed[1] != 0, true);
    AddFactor(product.operand(1), product.instruction().attributes[1] != 0, false);
    if (bias_) Add(bias_, weights.shape(), false, true);
    return product.builder().Emit(Op::kAttention, product.type(), operands_,
                                  attention_.ToAttributes());
  }

 private:
  bool MatchScores(Value logits) {
    const auto match_product = [&](Value scaled) {
      attention_.scale = 1;
      scores_ = Unscaled(scaled, attention_.scale);
      return scores_.op() == Op::kMatMul && scores_.shape() == logits.shape() &&
             readers_(scaled) == 1 && readers_(scores_) == 1;
    };
    if (logits.op() != Op::kAdd) return match_product(logits);
    const int side = match_product(logits.operand(0)) ? 0 : 1;
    bias_ = logits.operand(1 - side);
    return match_product(logits.operand(side)) && readers_(logits) == 1 && bias_.rank() > 0 &&
           bias_.shape().back() == logits.shape().back();
  }

  void AddFactor(Value x, bool transposed, bool unscale) {
    Dims shape = stack_;
    shape.insert(shape.end(), x.shape().end() - 2, x.shape().end());
    Add(unscale ? Unscaled(x, attention_.scale) : x, shape, transposed, false);
  }

  // Reads `x` from behind its layout instructions if that keeps one axis dense, as kernels need.
  void Add(Value x, DimSpan shape, bool transposed, bool needs_dense_rows) {
    for (const StridedView& view : {StridedView::Behind(x), StridedView(x)}) {
      const std::optional<StridedView> whole = view.BroadcastTo(x.shape(), shape);
      std::optional<StridedMatrices> matrices = whole ? whole->AsMatrices(shape) : std::nullopt;
      if (!matrices) continue;
      if (matrices->column_stride != 1 && (needs_dense_rows || matrices->row_stride != 1)) continue;
      if (transposed) std::swap(matrices->row_stride, matrices->column_stride);
      operands_.push_back(view.source());
      attention_.operands.push_back(*std::move(matrices));
      return;
    }
  }

  Readers readers_;
  Attention attention_;
  Value scores_;  // The product of queries and keys.
  Value bias_;
  Dims stack_;
  Values operands_;
};

// An Attention that writes [batch, queries, heads, depth] itself, if `x` transposes one to that.
Value MatchMergeOfHeads(Value x, Readers readers) {
  const Value heads = x.operand(0);
  const Value fused = heads.op() == Op::kReshape ? heads.operand(0) : heads;
  if (fused.op() != Op::kAttention || x.instruction().attributes != Dims{0, 2, 1, 3} ||
      readers(heads) != 1 || readers(fused) != 1) {
    return {};
  }
  Attention attention = Attention::FromAttributes(fused.instruction().attributes);
  if (attention.heads != 1 || heads.shape()[2] != attention.queries ||
      heads.shape()[3] != attention.value_depth) {
    return {};
  }
  attention.heads = heads.shape()[1];
  Values operands;
  for (const ValueId id : fused.instruction().operands) operands.emplace_back(&x.builder(), id);
  return x.builder().Emit(Op::kAttention, x.type(), operands, attention.ToAttributes());
}

}  // namespace

Dims Attention::ToAttributes() const {
  Dims attributes = {queries,   keys, depth, value_depth, heads, std::bit_cast<int64_t>(scale),
                     zeroes_nan};
  for (const StridedMatrices& each : operands) {
    attributes.insert(attributes.end(), {each.offset, each.row_stride, each.column_stride,
                                         std::ssize(each.stack_shape)});
    for (const Dims* list : {&each.stack_shape, &each.stack_strides}) {
      attributes.insert(attributes.end(), list->begin(), list->end());
    }
  }
  return attributes;
}

Attention Attention::FromAttributes(DimSpan attributes) {
  const int64_t* next = attributes.begin();
  const auto take = [&] { return *next++; };
  const auto take_list = [&](int64_t count) {
    next += count;
    return Dims(next - count, next);
  };
  // Braces evaluate in order.
  Attention attention{take(),     take(), take(), take(), take(), std::bit_cast<double>(take()),
                      take() != 0};
  while (next != attributes.end()) {
    StridedMatrices& each =
        attention.operands.emplace_back(StridedMatrices{take(), take(), take()});
    const int64_t rank = take();
    each.stack_shape = take_list(rank);
    each.stack_strides = take_list(rank);
  }
  return attention;
}

Value MatchAttention(Value x, Readers readers) {
  return x.op() == Op::kTranspose ? MatchMergeOfHeads(x, readers) : Matcher(readers).Match(x);
}

}  // namespace gradwire
