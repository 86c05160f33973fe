// Operators that draw random numbers. Each element is a hash of the node's key and its own place,
// so a draw has no state: it repeats for the backward pass, and splits over threads.
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>

#include "engine/onnx/operators/attributes.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/cumulative.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/indexing.h"

namespace gradwire {
namespace {

class Draws {
 public:
  Draws(const NodeInputs& in, uint32_t seed) : key_(Hash(in.values.back(), seed)) {}

  // Each call draws afresh. Hashing rows and columns apart leaves no tensor of places to store.
  Value Bits(DimSpan shape) {
    Builder& builder = key_.builder();
    if (absl::Status status = CheckShape(shape); !status.ok()) return builder.Fail(status);
    const int64_t columns = shape.empty() ? 1 : shape.back();
    Dims rows(shape.begin(), shape.end());
    if (!shape.empty()) rows.back() = 1;
    const auto places = [&](DimSpan list) {
      return Reshape(Cast(Iota(builder, Product(list)), DType::kUint64), list);
    };
    const Value row_keys = Apply(Op::kHash, {Hash(key_, calls_++), places(rows)});
    return Reshape(Apply(Op::kHash, {row_keys, places({columns})}), shape);
  }

  // In [0, 1), in Widened(dtype). Every value is exact in `dtype`, so none rounds to 1.
  Value Uniform(DimSpan shape, DType dtype) {
    const int digits = DigitsOf(dtype);
    const Value whole = Cast(ShiftRight(Bits(shape), 64 - digits),
                             dtype == DType::kFloat64 ? DType::kInt64 : DType::kInt32);
    return Cast(whole, Widened(dtype)) * std::ldexp(1, -digits);
  }

  // Box and Muller's transform, in Widened(dtype).
  Value Normal(DimSpan shape, DType dtype) {
    const Value radius = Sqrt(-2 * Log(1 - Uniform(shape, Widened(dtype))));
    return radius * Apply(Op::kCos, {2 * std::numbers::pi * Uniform(shape, Widened(dtype))});
  }

 private:
  static Value Hash(Value key, uint32_t number) {
    return Apply(Op::kHash, {key, ScalarLike(key, number)});
  }

  static int DigitsOf(DType dtype) {
    if (IsHalf(dtype)) return dtype == DType::kFloat16 ? 11 : 8;
    return dtype == DType::kFloat32 ? std::numeric_limits<float>::digits
                                    : std::numeric_limits<double>::digits;
  }

  Value key_;
  uint32_t calls_ = 0;
};

uint32_t ReadSeed(NodeReader& node) {
  return std::bit_cast<uint32_t>(node.Optional<float>("seed").value_or(0));
}

using Distribution = std::function<Value(Draws&, DimSpan, DType)>;

Distribution ReadUniform(NodeReader& node) {
  const double low = node.Float("low", 0);
  const double high = node.Float("high", 1);
  return [=](Draws& draws, DimSpan shape, DType dtype) {
    return low + (high - low) * draws.Uniform(shape, dtype);
  };
}

Distribution ReadNormal(NodeReader& node) {
  const double mean = node.Float("mean", 0);
  const double scale = node.Float("scale", 1);
  return [=](Draws& draws, DimSpan shape, DType dtype) {
    return mean + scale * draws.Normal(shape, dtype);
  };
}

// The shape and the default dtype are those of the input, if the operator has one.
template <Distribution (*kRead)(NodeReader&), bool kLike>
Lowering ReadRandom(NodeReader& node) {
  const Dims shape = kLike ? Dims() : node.Required<Dims>("shape");
  const std::optional<DType> dtype = OptionalDType(node, "dtype");
  return [=, distribution = kRead(node), seed = ReadSeed(node)](const NodeInputs& in) {
    TensorType type = kLike ? in[0].type() : TensorType{DType::kFloat32, shape};
    type.dtype = dtype.value_or(type.dtype);
    if (!IsFloat(type.dtype)) {
      return in.builder.Invalid("the result must be floating-point, not ", Name(type.dtype));
    }
    Draws draws(in, seed);
    return Cast(distribution(draws, type.shape, type.dtype), type.dtype);
  };
}

Lowering ReadBernoulli(NodeReader& node) {
  return [dtype = OptionalDType(node, "dtype"), seed = ReadSeed(node)](const NodeInputs& in) {
    const Value chance = Widened(in[0]);
    return Cast(Less(Draws(in, seed).Uniform(chance.shape(), chance.dtype()), chance),
                dtype.value_or(in[0].dtype()));
  };
}

// For each of `draws`, the first place in its row of `bounds` that is above it, by bisection.
Value FirstAbove(Value bounds, Value draws, int64_t length) {
  Value passed = Full(bounds.builder(), {DType::kInt64, draws.shape()}, 0);
  for (auto step = std::bit_floor(static_cast<uint64_t>(length - 1)); step > 0; step /= 2) {
    const Value further = Min(passed + static_cast<double>(step), static_cast<double>(length - 1));
    passed = Select(LessEqual(GatherElements(bounds, further - 1, 1), draws), further, passed);
  }
  return passed;
}

Lowering ReadMultinomial(NodeReader& node) {
  const int64_t samples = node.Int("sample_size", 1);
  const DType dtype = OptionalDType(node, "dtype").value_or(DType::kInt32);
  if (dtype != DType::kInt32 && dtype != DType::kInt64) {
    node.Invalid("attribute 'dtype' must be int32 or int64, not ", Name(dtype));
  }
  return [=, seed = ReadSeed(node)](const NodeInputs& in) {
    const Dims& shape = in[0].shape();
    if (shape.size() != 2 || shape[1] == 0) {
      return in.builder.Invalid("the input must be a matrix with a column for each class");
    }
    const Value bounds = CumSum(Softmax(Cast(in[0], DType::kFloat64), 1), 1);
    const Value draws = Draws(in, seed).Uniform({shape[0], samples}, DType::kFloat64);
    return Cast(FirstAbove(bounds, draws, shape[1]), dtype);
  };
}

Values Dropped(Value x, Value ratio, Draws draws) {
  if (!IsFloat(x.dtype()) || !IsFloat(ratio.dtype())) {
    return {x.builder().Invalid("the data and the ratio must be floating-point numbers")};
  }
  if (const double given = ratio.uniform().value_or(0); given < 0 || given > 1) {
    return {x.builder().Invalid("the ratio must be from 0 to 1, not ", given)};
  }
  ratio = Cast(Reshape(ratio, {}), DType::kFloat64);
  const Value kept = LessEqual(Cast(ratio * 0x1p64, DType::kUint64), draws.Bits(x.shape()));
  const Value scaled = Widened(x) * Cast(1 / (1 - ratio), Widened(x.dtype()));
  return {Cast(Select(kept, scaled, ScalarLike(scaled, 0)), x.dtype()), kept};
}

Lowering ReadDropout(NodeReader& node) {
  node.IsStillAttribute("ratio", 1, 12);
  node.Float("ratio", 0);
  const auto seed = static_cast<uint32_t>(node.Int("seed", 0));
  return [seed, bool_mask = node.opset() >= 10](const NodeInputs& in) -> Lowered {
    if (in.has(2) && (in[2].dtype() != DType::kBool || in[2].size() != 1)) {
      return in.builder.Invalid("training_mode must be one bool, not ", ToString(in[2].type()));
    }
    if (in.has(2) && in.known[2].DoubleAt(0) != 0) {
      return Dropped(in[0], InputOr(in, 1, 0.5), Draws(in, seed));
    }
    const DType mask = bool_mask ? DType::kBool : in[0].dtype();
    return Values{in[0], Full(in.builder, {mask, in[0].shape()}, 1)};
  };
}

}  // namespace

std::vector<Operator> RandomOperators() {
  std::vector<Operator> operators = {
      {.name = "Bernoulli", .read = ReadBernoulli, .takes = Takes::kFloats},
      {.name = "Dropout",
       .read = ReadDropout,
       .inputs = {1, 3},
       .outputs = {1, 2},
       .known_inputs = {2},
       .fixed_inputs = {1},
       .note = "A constant `training_mode` holds only in Train, and in calls that set `training`."},
      {.name = "Multinomial", .read = ReadMultinomial, .takes = Takes::kFloats},
      {.name = "RandomNormal", .read = ReadRandom<ReadNormal, false>, .inputs = {0}},
      {.name = "RandomNormalLike", .read = ReadRandom<ReadNormal, true>, .fixed_inputs = {0}},
      {.name = "RandomUniform", .read = ReadRandom<ReadUniform, false>, .inputs = {0}},
      {.name = "RandomUniformLike", .read = ReadRandom<ReadUniform, true>, .fixed_inputs = {0}},
  };
  for (Operator& op : operators) op.draws = true;
  return operators;
}

}  // namespace gradwire
