#include "engine/program/layer.h"

#include <bit>

#include "engine/program/ops.h"

namespace gradwire {

Normalization Normalization::FromAttributes(DimSpan attributes) {
  return {attributes[0] != 0, std::bit_cast<double>(attributes[1])};
}

Dims Normalization::ToAttributes() const { return {centred, std::bit_cast<int64_t>(epsilon)}; }

Value Normalize(Value x, int64_t first_axis, Normalization normalization) {
  Builder& builder = x.builder();
  first_axis = NormalizeAxis(builder, first_axis, x.rank());
  if (!IsFloat(x.dtype())) {
    builder.Invalid("Normalize takes floating-point numbers, not ", Name(x.dtype()));
  }
  if (!builder.ok()) return x;
  Dims shape(x.shape().begin(), x.shape().begin() + first_axis);
  shape.push_back(Product(DimSpan(x.shape()).subspan(first_axis)));
  const Value rows = Reshape(x, shape);
  return Reshape(builder.Emit(Op::kNormalize, rows.type(), {rows}, normalization.ToAttributes()),
                 x.shape());
}

// The variance is that of the centred values: E[x^2] - E[x]^2 would cancel.
RowStatistics StatisticsOf(Value x, DimSpan axes, Normalization normalization) {
  const Value mean = normalization.centred ? Mean(x, axes) : ScalarLike(x, 0);
  const Value centred = x - mean;
  // Patterns look for a plain product.
  return {mean, 1.0 / Sqrt(Mean(ZeroMul(centred, centred), axes) + normalization.epsilon)};
}

Value DecomposeLayer(const Instruction& instruction, ValueSpan operands) {
  const auto normalization = Normalization::FromAttributes(instruction.attributes);
  const DType dtype = operands[0].dtype();
  const Value x = Widened(operands[0]);  // A half type has no room for epsilon or for squares.
  const auto [mean, inverse_deviation] = StatisticsOf(x, {-1}, normalization);
  const Value y = (x - mean) * inverse_deviation;
  if (instruction.op == Op::kNormalize) return Cast(y, dtype);
  Value t = Widened(operands[1]);
  if (normalization.centred) t = t - Mean(t, {-1});
  return Cast(ZeroMul(inverse_deviation, t - ZeroMul(y, Mean(ZeroMul(y, t), {-1}))), dtype);
}

}  // namespace gradwire
