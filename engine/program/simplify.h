// The rewrites that a Builder tries on each instruction. They run before differentiation as well as
// after it, so each keeps derivatives as well as values.
//
// Later passes rely on two results: no element-wise operand is a Broadcast, and nothing is computed
// for an empty tensor or from one (but Gather, which has an index out of range to report).
#pragma once

#include "engine/program/builder.h"

namespace gradwire {

// A simpler value equal to the instruction, or an absent one.
Value Simplify(Op op, const TensorType& type, ValueSpan operands, DimSpan attributes);

}  // namespace gradwire
