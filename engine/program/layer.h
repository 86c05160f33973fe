// The primitives of layer_op.h: how to add them to a program, and what they mean.
#pragma once

#include "engine/program/builder.h"

namespace gradwire {

// Divides a row by Sqrt(Mean(row * row) + epsilon), after subtracting its mean if `centred`.
struct Normalization {
  bool centred = true;
  double epsilon = 0;

  static Normalization FromAttributes(DimSpan attributes);
  Dims ToAttributes() const;
};

// A row is all the axes from `first_axis` on.
Value Normalize(Value x, int64_t first_axis, Normalization normalization);

// What Normalize subtracts and then multiplies by, with size 1 along `axes`, in basic primitives.
struct RowStatistics {
  Value mean;
  Value inverse_deviation;
};
RowStatistics StatisticsOf(Value x, DimSpan axes, Normalization normalization);

// A Normalize or a NormalizeTangent in basic primitives, on `operands` of the same types as its
// own. No pattern fuses the result again.
Value DecomposeLayer(const Instruction& instruction, ValueSpan operands);

}  // namespace gradwire
