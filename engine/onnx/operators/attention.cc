// Attention and RotaryEmbedding, in basic primitives. The compiler fuses the products of Attention
// where no derivative needs its weights.
#include <algorithm>
#include <cmath>

#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/layer_common.h"

namespace gradwire {
namespace {

// Between [batch, sequence, heads, size] and [batch, heads, sequence, size].
Value SwapHeads(Value x) { return Transpose(x, {0, 2, 1, 3}); }

class Attention {
 public:
  explicit Attention(NodeReader& node)
      : causal_(node.Flag("is_causal", false)),
        scale_(node.Optional<float>("scale")),
        softcap_(node.Float("softcap", 0)),
        shown_stage_(node.Int("qk_matmul_output_mode", 0)),
        in_float64_(ReadFloatType(node, "softmax_precision") == DType::kFloat64),
        shortest_padded_(node.opset() < 24 ? 2 : 0) {
    if (node.Optional<int64_t>("q_num_heads") || node.Optional<int64_t>("kv_num_heads")) {
      query_heads_ = RequiredSize(node, "q_num_heads");
      key_heads_ = RequiredSize(node, "kv_num_heads");
    }
    if (node.opset() >= 25) {
      left_window_ = node.Int("left_window_size", -1);
      right_window_ = node.Int("right_window_size", -1);
    }
    if (left_window_ < -1 || right_window_ < -1) node.Invalid("a window's size must be -1 or more");
    if (shown_stage_ < 0 || shown_stage_ > 3) {
      node.Invalid("attribute 'qk_matmul_output_mode' must be 0 to 3, not ", shown_stage_);
    }
    if (node.has_input(kPastKey) != node.has_input(kPastValue)) {
      node.Invalid("past_key and past_value must be given together");
    }
    if (node.has_input(kLengths) && (node.opset() < 24 || node.has_input(kPastKey))) {
      node.Invalid("nonpad_kv_seqlen needs opset 24, and cannot go with past_key");
    }
  }

  Lowered operator()(const NodeInputs& in) const {
    const Values heads = AsHeads(in);
    if (!in.builder.ok()) return in[0];
    const Value q = heads[0];
    const Value k = heads[1];
    const Value v = heads[2];
    const Dims shape = {q.shape()[0], q.shape()[1], q.shape()[2], k.shape()[2]};
    // Each head of keys and values serves a group of query heads, along an axis of their own.
    const int64_t groups = k.shape()[1];
    const auto grouped = [&](Value x) {
      Dims sizes = x.shape();
      sizes.insert(sizes.begin(), 4 - sizes.size(), 1);
      const int64_t outer = std::min(groups, sizes[1]);
      return Reshape(x, {sizes[0], outer, sizes[1] / outer, sizes[2], sizes[3]});
    };
    const auto wide = [&](Value x) {
      return grouped(in_float64_ ? Cast(x, DType::kFloat64) : Widened(x));
    };
    const double scale = scale_ ? *scale_ : 1 / std::sqrt(static_cast<double>(q.shape()[3]));
    const Value scores = MatMul(wide(q), wide(k), false, true) * scale;
    const Value capped = softcap_ > 0 ? softcap_ * Apply(Op::kTanh, {scores / softcap_}) : scores;

    // A query that may see no key gets zeros. Its softmax is of unmasked scores, and so finite.
    const Value bias = Bias(in, scores.dtype(), shape);
    const bool can_be_blind = in.has(kMask) || in.has(kLengths) || left_window_ >= 0;
    const Value blind = can_be_blind ? Equal(Reduce(Op::kReduceMax, bias, {-1}), -kInfinity)
                                     : Full(in.builder, {DType::kBool, {1, 1, 1, 1}}, 0);
    if (!in.builder.ok()) return in[0];
    const auto zeroed = [&](Value where, Value x) {
      return can_be_blind ? Select(where, ScalarLike(x, 0), x) : x;
    };
    const Value weights = Softmax(capped + grouped(zeroed(blind, bias)), -1);
    const Value y = Reshape(MatMul(weights, wide(v)), {shape[0], shape[1], shape[2], v.shape()[3]});
    const Value result = in[0].rank() == 4 ? zeroed(blind, y)
                                           : Reshape(zeroed(SwapHeads(blind), SwapHeads(y)),
                                                     {shape[0], shape[2], shape[1] * v.shape()[3]});
    const Value stages[] = {scores, capped, capped + grouped(bias),
                            zeroed(grouped(blind), weights)};
    return Values{Cast(result, q.dtype()), k, v,
                  Cast(Reshape(stages[shown_stage_], shape), q.dtype())};
  }

 private:
  static constexpr size_t kMask = 3;
  static constexpr size_t kPastKey = 4;
  static constexpr size_t kPastValue = 5;
  static constexpr size_t kLengths = 6;

  // Q, K and V as [batch, heads, sequence, size], with the past in front of the last two.
  Values AsHeads(const NodeInputs& in) const {
    const int rank = in[0].rank() == 3 ? 3 : 4;
    if (!RequireRank(in, 0, "Q", rank) || !RequireRank(in, 1, "K", rank) ||
        !RequireRank(in, 2, "V", rank)) {
      return {};
    }
    if (rank == 3 && query_heads_ == 0) {
      return {in.builder.Invalid("inputs of rank 3 need q_num_heads and kv_num_heads")};
    }
    NodeInputs heads = in;
    for (size_t i = 0; i < 3 && rank == 3; ++i) {
      heads.values[i] = SwapHeads(SplitHeads(in[i], i == 0 ? query_heads_ : key_heads_));
    }
    if (!in.builder.ok()) return {};
    const Dims& q = heads[0].shape();
    const Dims& k = heads[1].shape();
    RequireGroups(in.builder, q[1], k[1]);
    if (!IsFloat(in[2].dtype())) {
      in.builder.Invalid("V must be floating-point, not ", Name(in[2].dtype()));
    }
    RequireShape(heads, 1, "K", {q[0], k[1], k[2], q[3]});
    Values result(heads.values.begin(), heads.values.begin() + 3);
    if (in.has(kPastKey)) {
      result[1] = Concat({in[kPastKey], result[1]}, 2);
      result[2] = Concat({in[kPastValue], result[2]}, 2);
    }
    if (in.builder.ok() &&
        DimSpan(result[1].shape()).first(3) != DimSpan(result[2].shape()).first(3)) {
      in.builder.Invalid("K and V must agree in batch size, heads and length");
    }
    return result;
  }

  // A mask that is too short hides the keys past its end.
  Value MaskBias(Value mask, DType dtype, const Dims& scores) const {
    Builder& builder = mask.builder();
    const Value hidden = builder.Scalar(dtype, -kInfinity);
    Value bias = mask.dtype() == DType::kBool ? Select(mask, ScalarLike(hidden, 0), hidden)
                                              : Cast(mask, dtype);
    if (bias.rank() > 0 && bias.shape().back() >= shortest_padded_ &&
        bias.shape().back() < scores.back()) {
      Dims rest = bias.shape();
      rest.back() = scores.back() - rest.back();
      bias = Concat({bias, BroadcastTo(hidden, rest)}, -1);
    }
    BroadcastTo(bias, scores);  // Only to check that it does.
    return bias;
  }

  // What is added to the scores, with four axes that broadcast against them.
  Value Bias(const NodeInputs& in, DType dtype, const Dims& scores) const {
    Builder& builder = in.builder;
    Value bias = Full(builder, {dtype, {1, 1, 1, 1}}, 0);
    if (in.has(kMask)) bias = bias + MaskBias(in[kMask], dtype, scores);
    const auto show_only = [&](Value shown) {
      bias = Select(shown, bias, builder.Scalar(dtype, -kInfinity));
    };
    const Value key = Iota(builder, scores[3]);
    // The queries stand at the end of the keys if there is a cache, and otherwise at their start.
    Value query = Reshape(Iota(builder, scores[2]), {scores[2], 1});
    if (in.has(kPastKey)) query = query + static_cast<double>(in[kPastKey].shape()[2]);
    if (in.has(kLengths)) {
      const Value lengths = Reshape(in[kLengths], {scores[0], 1, 1, 1});
      show_only(Less(key, lengths));
      query = query + (lengths - static_cast<double>(scores[2]));
    }
    const auto within = [&](Value distance, int64_t limit) {
      show_only(LessEqual(distance, static_cast<double>(std::min(limit, 2 * kMaxElements))));
    };
    if (causal_) show_only(LessEqual(key, query));
    if (left_window_ >= 0) within(query - key, left_window_);
    if (right_window_ >= 0) within(key - query, right_window_);
    return bias;
  }

  bool causal_;
  std::optional<float> scale_;
  double softcap_;
  int64_t shown_stage_;
  bool in_float64_;
  int64_t shortest_padded_;  // Before opset 24, a mask of one column broadcasts.
  int64_t query_heads_ = 0;  // Needed for inputs of rank 3.
  int64_t key_heads_ = 0;
  int64_t left_window_ = -1;  // Unbounded.
  int64_t right_window_ = -1;
};

Lowering ReadAttention(NodeReader& node) { return Attention(node); }

// Turns pairs of the first `width` elements along the last of four axes.
Value Rotate(Value x, int64_t width, bool interleaved, Value cos, Value sin) {
  const int64_t pairs = width / 2;
  const Value a = Slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  const Value b = interleaved ? Slice(x, 3, 1, pairs, 2) : Slice(x, 3, pairs, pairs);
  Dims shape = x.shape();
  shape[3] = width;
  Dims halves = {shape[0], shape[1], shape[2], pairs};
  halves.insert(halves.begin() + (interleaved ? 4 : 3), 1);
  const Value turned =
      Concat({Reshape(cos * a - sin * b, halves), Reshape(sin * a + cos * b, halves)},
             interleaved ? 4 : 3);
  return Concat({Reshape(turned, shape), Slice(x, 3, width, x.shape()[3] - width)}, 3);
}

bool RequireCaches(const NodeInputs& in) {
  return RequireRank(in, 1, "cos_cache", in.has(3) ? 2 : 3) &&
         RequireRank(in, 3, "position_ids", 2) && RequireShape(in, 2, "sin_cache", in[1].shape());
}

Lowering ReadRotaryEmbedding(NodeReader& node) {
  const bool interleaved = node.Flag("interleaved", false);
  const int64_t heads = node.Int("num_heads", 0);
  const int64_t stated_width = node.Int("rotary_embedding_dim", 0);
  return [=](const NodeInputs& in) {
    const bool packed = in[0].rank() == 3;
    if (packed && heads < 1) return in.builder.Invalid("an input of rank 3 needs num_heads");
    if (!packed && !RequireRank(in, 0, "X", 4)) return in[0];
    const Value x = packed ? SplitHeads(in[0], heads) : in[0];
    if (!RequireCaches(in)) return x;
    const int64_t width = stated_width == 0 ? x.shape()[3] : stated_width;
    if (width > x.shape()[3] || width != 2 * in[1].shape().back()) {
      return in.builder.Invalid("caches of ", in[1].shape().back(), " angles cannot turn ", width,
                                " of a head's ", x.shape()[3], " elements");
    }
    const auto for_every_head = [&](Value cache) {
      if (in.has(3)) cache = Gather(cache, in[3], 0);
      if (!in.builder.ok()) return cache;
      Dims shape = cache.shape();
      shape.insert(shape.begin() + (packed ? 2 : 1), 1);
      return BroadcastTo(Reshape(cache, shape),
                         {x.shape()[0], x.shape()[1], x.shape()[2], width / 2});
    };
    return Reshape(Rotate(x, width, interleaved, for_every_head(in[1]), for_every_head(in[2])),
                   in[0].shape());
  };
}

}  // namespace

std::vector<Operator> AttentionOperators() {
  return {
      {.name = "Attention",
       .read = ReadAttention,
       .inputs = {3, 7},
       .outputs = {1, 4},
       .takes = Takes::kFloats,
       .fixed_inputs = {3}},
      {.name = "RotaryEmbedding",
       .read = ReadRotaryEmbedding,
       .inputs = {3, 4},
       .takes = Takes::kFloats,
       .fixed_inputs = {1, 2}},
  };
}

}  // namespace gradwire
