#include "engine/program/simplify.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/program/activation_patterns.h"
#include "engine/program/normalization_patterns.h"
#include "engine/program/ops.h"

namespace gradwire {
namespace {

bool IsEmpty(Value x) { return x.size() == 0; }
bool IsBroadcast(Value x) { return x.op() == Op::kBroadcast; }

// The result of reducing no elements.
Value ReductionIdentity(Builder& builder, Op op, DType dtype) {
  if (op == Op::kScatterMax) op = Op::kReduceMax;
  if (op != Op::kReduceMax && op != Op::kReduceMin) return builder.Scalar(dtype, 0);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // Casts saturate, so this is the extreme of an integer type too.
  return Cast(builder.Scalar(DType::kFloat64, op == Op::kReduceMax ? -kInfinity : kInfinity),
              dtype);
}

// Only operations that float64 rounds to what the narrower types would give.
std::optional<double> FoldScalars(Op op, ValueSpan operands) {
  const std::optional<double> a = operands.front().uniform();
  const std::optional<double> b = operands.back().uniform();
  if (!a || !b) return std::nullopt;
  // clang-format off
  switch (op) {
    case Op::kCast: return a;
    case Op::kNeg: return -*a;
    case Op::kSqrt: return std::sqrt(*a);
    case Op::kAdd: return *a + *b;
    case Op::kSub: return *a - *b;
    case Op::kMul: return *a * *b;
    case Op::kDiv: return *a / *b;
    case Op::kZeroMul: return *a == 0 || *b == 0 ? 0 : *a * *b;
    default: return std::nullopt;
  }
  // clang-format on
}

Value SimplifyPow(Value x, std::optional<double> exponent) {
  if (exponent == 0) return Full(x.builder(), x.type(), 1);
  if (exponent == 0.5) return Sqrt(x);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return (x * x) * (x * x);
  if (exponent == -1) return 1.0 / x;
  return {};
}

// Sqrt(x)^2 with the derivative of x. That of Sqrt is infinite at 0, where a squared norm's is not.
Value SquaredRoot(Value x) {
  const Value nan = ScalarLike(x, std::numeric_limits<double>::quiet_NaN());
  return WithDerivativeOf(Select(Less(x, 0), nan, x), x);
}

// The one factor, if the other is 1.
Value OtherThanOne(Value a, Value b) {
  if (a.uniform() == 1) return b;
  return b.uniform() == 1 ? a : Value();
}

Value SimplifyProduct(Value a, Value b) {
  if (a == b && a.op() == Op::kSqrt) return SquaredRoot(a.operand(0));
  if (a == b && a.op() == Op::kReshape && a.operand(0).op() == Op::kSqrt) {
    return Reshape(SquaredRoot(a.operand(0).operand(0)), a.shape());
  }
  if (const Value activation = MatchActivation(a, b)) return activation;
  if (const Value normalized = MatchNormalization(Op::kMul, a, b)) return normalized;
  return OtherThanOne(a, b);
}

Values WithoutBroadcasts(ValueSpan operands) {
  Values sources(operands.begin(), operands.end());
  for (Value& source : sources) source = IsBroadcast(source) ? source.operand(0) : source;
  return sources;
}

// The result may lack axes that it has to be broadcast along.
Value SimplifyElementwise(Op op, DType dtype, ValueSpan operands) {
  const Value a = operands.front();
  const Value b = operands.back();
  if (std::ranges::any_of(operands, IsBroadcast)) {
    const Values sources = WithoutBroadcasts(operands);
    return op == Op::kCast ? Cast(sources[0], dtype) : Apply(op, sources);
  }
  // float16 arithmetic is carried out in float32, with a range that its constants lack.
  if (IsFloat(dtype) && (!IsHalf(dtype) || op == Op::kCast)) {
    if (const auto folded = FoldScalars(op, operands)) return a.builder().Scalar(dtype, *folded);
  }
  switch (op) {
    case Op::kCast:
      return a.dtype() == dtype ? a : Value();
    case Op::kNeg:
      return a.op() == Op::kNeg ? a.operand(0) : Value();
    case Op::kAdd:
      if (a.uniform() == 0) return b;
      [[fallthrough]];
    case Op::kSub:
      return b.uniform() == 0 ? a : Value();
    case Op::kMul:
      return SimplifyProduct(a, b);
    case Op::kZeroMul:
      return a.uniform() == 0 || b.uniform() == 0 ? ScalarLike(a, 0) : OtherThanOne(a, b);
    case Op::kDiv:
      return b.uniform() == 1 ? a : MatchNormalization(op, a, b);
    case Op::kPow:
      return SimplifyPow(a, b.uniform());
    default:
      return {};
  }
}

Value SimplifyReshape(Value x, const TensorType& type) {
  if (x.shape() == type.shape) return x;
  if (x.op() == Op::kReshape) return Reshape(x.operand(0), type.shape);
  if (IsBroadcast(x) && x.operand(0).size() == 1) {
    return BroadcastTo(Reshape(x.operand(0), {}), type.shape);
  }
  if (x.op() == Op::kConstant) {
    return x.builder().Constant(x.instruction().constant.Reshaped(type.shape));
  }
  return {};
}

Value SimplifyTranspose(Value x, const TensorType& type, DimSpan permutation) {
  Dims moved;  // Axes of size 1 can go anywhere without moving an element.
  for (const int64_t axis : permutation) {
    if (x.shape()[axis] != 1) moved.push_back(axis);
  }
  if (std::ranges::is_sorted(moved)) return Reshape(x, type.shape);
  if (x.op() != Op::kTranspose) return {};
  Dims composed;
  for (const int64_t axis : permutation) composed.push_back(x.instruction().attributes[axis]);
  return Transpose(x.operand(0), composed);
}

// The squared norm of a few rows scattered into a large table, such as an embedding's gradient,
// without that table: rows with the same index add up in the place of the last of them.
Value SimplifySquaredNorm(Value squares, const TensorType& type) {
  if (type.size() != 1 || squares.op() != Op::kMul || squares.operand(0) != squares.operand(1)) {
    return {};
  }
  const Value table = squares.operand(0);
  if (table.op() != Op::kScatterAdd || table.instruction().attributes[0] != 0) return {};
  const int64_t length = table.shape()[0];
  const int64_t count = table.operand(1).size();
  constexpr int64_t kMinSaving = 4;
  if (count * kMinSaving > length || table.size() < length * kMinSaving) return {};
  const Value indices = Reshape(table.operand(1), {count});
  const Value places =
      Gather(ScatterMax(Iota(table.builder(), count), indices, length), indices, 0);
  const Value rows =
      ScatterAdd(Reshape(table.operand(0), {count, table.size() / length}), places, 0, count);
  return Reshape(Sum(rows * rows, {0, 1}), type.shape);
}

// A product or a scatter whose rows are all alike, as where a gradient starts from ones, is that of
// one row. `leading` is how many axes of `operands[0]` and of the result count as rows.
Value SimplifyEqualRows(Op op, TensorType type, ValueSpan operands, DimSpan attributes,
                        int64_t leading) {
  const Value x = operands[0];
  if (!IsBroadcast(x) || Product(DimSpan(x.shape()).first(leading)) == 1) return {};
  Dims row = x.shape();
  std::fill_n(row.begin(), leading, 1);
  if (BroadcastShapes(x.operand(0).shape(), row) != row) return {};
  const Dims shape = type.shape;
  std::fill_n(type.shape.begin(), leading, 1);
  const Value one =
      x.builder().Emit(op, std::move(type), {BroadcastTo(x.operand(0), row), operands[1]},
                       Dims(attributes.begin(), attributes.end()));
  return BroadcastTo(one, shape);
}

}  // namespace

Value Simplify(Op op, const TensorType& type, ValueSpan operands, DimSpan attributes) {
  const Value x = operands.front();
  Builder& builder = x.builder();
  if (type.size() == 0) return builder.Constant(Tensor::Allocate(type).value());
  if (op != Op::kGather && std::ranges::any_of(operands, IsEmpty)) {
    return BroadcastTo(ReductionIdentity(builder, op, type.dtype), type.shape);
  }
  if (IsElementwise(op)) {
    const Value simpler = SimplifyElementwise(op, type.dtype, operands);
    return simpler ? BroadcastTo(simpler, type.shape) : Value();
  }
  switch (op) {
    case Op::kReshape:
      return SimplifyReshape(x, type);
    case Op::kTranspose:
      return SimplifyTranspose(x, type, attributes);
    case Op::kBroadcast:
      if (x.size() == type.size()) return Reshape(x, type.shape);
      return IsBroadcast(x) ? BroadcastTo(x.operand(0), type.shape) : Value();
    case Op::kSlice:
    case Op::kUnslice:
      return x.type() == type && attributes[2] == 1 ? x : Value();
    case Op::kMatMul:
      if (attributes[0] != 0 || operands[1].rank() != 2) return {};
      return SimplifyEqualRows(op, type, operands, attributes, x.rank() - 1);
    case Op::kScatterAdd:
      if (attributes[1] != 0) return {};
      return SimplifyEqualRows(op, type, operands, attributes, attributes[0]);
    case Op::kReduceSum:
      return x.type() == type ? x : SimplifySquaredNorm(x, type);
    case Op::kConcat:
    case Op::kReduceMax:
    case Op::kReduceMin:
      return x.type() == type ? x : Value();
    default:
      return {};
  }
}

}  // namespace gradwire
