// Pieces that the operators of normalisation, attention and recurrence share.
#pragma once

#include "engine/onnx/operators/common.h"

namespace gradwire {

// These check an input, unless it is absent. They return false if the builder has failed, for this
// or an earlier reason.
bool RequireRank(const NodeInputs& in, size_t position, const char* name, int rank);
// Also that its dtype is the first input's.
bool RequireShape(const NodeInputs& in, size_t position, const char* name, const Dims& shape);
// That each head of keys serves the same number of heads of queries.
bool RequireGroups(Builder& builder, int64_t query_heads, int64_t key_heads);

// An attribute that names a floating-point type.
std::optional<DType> ReadFloatType(NodeReader& node, const std::string& name);
// An attribute that must be there, and must be a positive size.
int64_t RequiredSize(NodeReader& node, const std::string& name);

// [batch, sequence, heads * size] as [batch, sequence, heads, size].
Value SplitHeads(Value x, int64_t heads);

}  // namespace gradwire
