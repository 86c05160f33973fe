// Operators on a sparse tensor's values, indices and shape (see engine/graph/sparse.h).
#pragma once

#include "engine/onnx/operator.h"

namespace gradwire {

// (values, indices, shape) -> the dense tensor
const Operator& ToDenseOperator();

// These take the inputs A, B and C, padded to three, with the values in place of the sparse matrix,
// and then its indices and shape. The attribute `sparse_input` is 0 for A and 1 for B.
const Operator& SparseMatMulOperator();
const Operator& SparseGemmOperator();

}  // namespace gradwire
