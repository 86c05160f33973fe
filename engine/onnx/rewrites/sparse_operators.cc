#include "engine/onnx/rewrites/sparse_operators.h"

#include <utility>

#include "engine/onnx/operators/common.h"

namespace gradwire {
namespace {

struct Sparse {
  Value values;
  Values coordinates;  // For each axis. None is negative.
  Dims shape;
};

// Gather would count a negative coordinate from the end, so it becomes one past the end.
Sparse ReadSparse(Value values, Value indices, Value shape) {
  Builder& builder = values.builder();
  const int64_t rank = shape.rank() - 1;
  if (rank < 0 || indices.shape() != Dims{values.size(), rank}) {
    builder.Invalid("a sparse tensor needs a row of indices for each value, with a coordinate for ",
                    "each axis of its shape");
    return {};
  }
  Sparse sparse{values, {}, RowType(shape.type()).shape};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Value column = Reshape(Slice(indices, 1, axis, 1), {values.size()});
    const Value size = ScalarLike(column, static_cast<double>(sparse.shape[axis]));
    sparse.coordinates.push_back(Select(Less(column, 0.0), size, column));
  }
  return sparse;
}

Value LowerToDense(const NodeInputs& in) {
  const Sparse sparse = ReadSparse(in[0], in[1], in[2]);
  in.builder.Fail(CheckShape(sparse.shape));
  if (!in.builder.ok()) return in[0];
  const int64_t total = Product(sparse.shape);
  const Value outside = in.builder.Scalar(DType::kInt64, static_cast<double>(total));
  const Dims strides = StridesOf(sparse.shape);
  Value places = Full(in.builder, {DType::kInt64, {in[0].size()}}, 0);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const auto size = static_cast<double>(sparse.shape[axis]);
    const Value coordinate = Min(sparse.coordinates[axis], size);
    // Past the end of an inner axis, it would land in the next row.
    places = Select(Less(coordinate, size),
                    places + coordinate * static_cast<double>(strides[axis]), outside);
  }
  const Value numbers = in[0].dtype() == DType::kBool ? Cast(in[0], DType::kInt64) : in[0];
  return Reshape(Cast(ScatterAdd(numbers, places, 0, total), in[0].dtype()), sparse.shape);
}

// Each value scales one row, or column, of the dense operand into one of the result.
Value SparseProduct(const NodeInputs& in, int64_t side, bool transpose_sparse, Value dense) {
  const Sparse sparse = ReadSparse(in[side], in[3], in[4]);
  if (!in.builder.ok()) return dense;
  if (sparse.shape.size() != 2 || dense.rank() == 0) {
    return in.builder.Invalid("the sparse operand must have rank 2 and the other 1 or more, not ",
                              sparse.shape.size(), " and ", dense.rank());
  }
  const int summed = (side == 0) != transpose_sparse ? 1 : 0;
  const int kept = 1 - summed;
  const bool by_rows = side == 0 && dense.rank() > 1;
  const int axis = dense.rank() - (by_rows ? 2 : 1);
  if (dense.shape()[axis] != sparse.shape[summed]) {
    return in.builder.Invalid("the inner sizes must be equal, not ", sparse.shape[summed],
                              " in the sparse operand and ", dense.shape()[axis], " in the other");
  }
  const Value terms = Gather(dense, sparse.coordinates[summed], axis) *
                      (by_rows ? AsMatrix(sparse.values, 1) : sparse.values);
  return ScatterAdd(terms, sparse.coordinates[kept], axis, sparse.shape[kept]);
}

Lowering ReadMatMul(NodeReader& node) {
  return [side = node.Required<int64_t>("sparse_input")](const NodeInputs& in) {
    return SparseProduct(in, side, false, in[1 - side]);
  };
}

Lowering ReadGemm(NodeReader& node) {
  const auto side = node.Required<int64_t>("sparse_input");
  const bool transpose_sparse = node.Flag(side == 0 ? "transA" : "transB", false);
  const bool transpose_dense = node.Flag(side == 0 ? "transB" : "transA", false);
  const double alpha = node.Float("alpha", 1);
  const double beta = node.Float("beta", 1);
  return [=](const NodeInputs& in) {
    Value dense = in[1 - side];
    if (dense.rank() != 2)
      return in.builder.Invalid("A and B must have rank 2, not ", dense.rank());
    if (transpose_dense) dense = Transpose(dense, {1, 0});
    const Value result = alpha * SparseProduct(in, side, transpose_sparse, dense);
    return in.has(2) && beta != 0 ? result + BroadcastTo(beta * in[2], result.shape()) : result;
  };
}

Operator ProductOperator(absl::string_view name, Lowering (*read)(NodeReader&)) {
  return {.name = name,
          .read = read,
          .inputs = {2, 5},
          .takes = Takes::kFloatsSoFar,
          .weight_inputs = {0, 1, 2}};
}

}  // namespace

const Operator& ToDenseOperator() {
  static const Operator op = {
      .name = "ToDense", .read = Plain<LowerToDense>, .inputs = {3}, .weight_inputs = {0}};
  return op;
}

const Operator& SparseMatMulOperator() {
  static const Operator op = ProductOperator("SparseMatMul", ReadMatMul);
  return op;
}

const Operator& SparseGemmOperator() {
  static const Operator op = ProductOperator("SparseGemm", ReadGemm);
  return op;
}

}  // namespace gradwire
