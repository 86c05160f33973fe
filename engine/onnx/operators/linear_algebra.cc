// Matrix products and determinants.
#include <algorithm>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/cumulative.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/indexing.h"
#include "engine/onnx/operators/matrix_product.h"

namespace gradwire {
namespace {

// A vector is a row on the left and a column on the right, and the product lacks that axis.
Value VectorOrMatrixProduct(Value a, Value b, bool transpose_a, bool transpose_b) {
  const Value product =
      NumberMatMul(a.rank() == 1 ? AsMatrix(a, 0) : a, b.rank() == 1 ? AsMatrix(b, 1) : b,
                   transpose_a && a.rank() > 1, transpose_b);
  Dims added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return Squeeze(product, added);
}

Value LowerMatMul(const NodeInputs& in) {
  return VectorOrMatrixProduct(in[0], in[1], false, false);
}

// alpha * product + beta * c, where c may be absent.
Value ScaledSum(double alpha, Value product, double beta, Value c) {
  if (c && c.dtype() != product.dtype()) {
    return c.builder().Invalid("C must be ", Name(product.dtype()), ", not ", Name(c.dtype()));
  }
  DType dtype = product.dtype();
  if (alpha != 1 || beta != 1) dtype = IsFloat(dtype) ? Widened(dtype) : DType::kFloat64;
  Value sum = alpha * Cast(product, dtype);
  if (c && beta != 0) sum = sum + BroadcastTo(beta * Cast(c, dtype), product.shape());
  return Cast(sum, product.dtype());
}

Lowering ReadGemm(NodeReader& node) {
  const double alpha = node.Float("alpha", 1);
  const double beta = node.Float("beta", 1);
  const bool transpose_a = node.Flag("transA", false);
  const bool transpose_b = node.Flag("transB", false);
  return [=, any_rank = node.opset() >= 29](const NodeInputs& in) {
    if (any_rank && (in[0].rank() == 0 || in[1].rank() != 2)) {
      return in.builder.Invalid("A must have rank 1 or more and B rank 2, not ", in[0].rank(),
                                " and ", in[1].rank());
    }
    if (!any_rank && (in[0].rank() != 2 || in[1].rank() != 2)) {
      return in.builder.Invalid("A and B must have rank 2, not ", in[0].rank(), " and ",
                                in[1].rank());
    }
    return ScaledSum(alpha, VectorOrMatrixProduct(in[0], in[1], transpose_a, transpose_b), beta,
                     in.has(2) ? in[2] : Value());
  };
}

// Seats each of `groups`, a list of numbers in [0, group_count), in a block of `seats` that holds
// only its own group. Gives the seat's number, counted across blocks.
Value SeatsOf(Value groups, int64_t group_count, int64_t seats) {
  const auto total_before = [&](Value list) { return Gather(CumSum(list, 0) - list, groups, 0); };
  const auto block = static_cast<double>(seats);
  const Value sizes = ScatterAdd(Full(groups.builder(), groups.type(), 1), groups, 0, group_count);
  const Value place = ArgSort(ArgSort(groups, 0, groups.size(), false), 0, groups.size(), false);
  return total_before((sizes + (block - 1)) / block * block) + place - total_before(sizes);
}

// One batched product of blocks of rows by their groups' matrices. With blocks of the mean group's
// size, it is at most twice the work, however the rows are spread.
Value GroupedProduct(Value x, Value weights, Value groups, int64_t choices, bool transposed) {
  const int64_t count = groups.size();
  const int64_t group_count = weights.shape()[0];
  const int64_t seats = std::max<int64_t>(CeilDiv(count, std::max<int64_t>(group_count, 1)), 1);
  const int64_t blocks = std::min(count, (count + group_count * (seats - 1)) / seats);
  const Value seat = SeatsOf(groups, group_count, seats);
  const Value row = Iota(x.builder(), count) / static_cast<double>(choices);
  const Value row_in_seat = Max(ScatterMax(row, seat, blocks * seats), 0.0);
  const Value group_in_block =
      Max(ScatterMax(groups, seat / static_cast<double>(seats), blocks), 0.0);
  const Value products = MatMul(Gather(x, Reshape(row_in_seat, {blocks, seats}), 0),
                                Gather(weights, group_in_block, 0), false, transposed);
  return x.builder().ok() ? Gather(AsMatrix(products, 2), seat, 0) : products;
}

Lowering ReadGroupedMatMul(NodeReader& node) {
  return [transposed = node.Flag("transB", false)](const NodeInputs& in) {
    const Dims& choices = in[2].shape();
    if (in[0].rank() != 2 || in[1].rank() != 3 || !IsInteger(in[2].dtype()) ||
        choices.size() != 2 || choices[0] != in[0].shape()[0]) {
      return in.builder.Invalid(
          "the inputs must be a matrix, a stack of matrices, and a row of integers for each row");
    }
    const Dims bias = {in[1].shape()[0], in[1].shape()[transposed ? 1 : 2]};
    if (in.has(3) && in[3].shape() != bias) {
      return in.builder.Invalid("the bias must have shape ", ToString(bias));
    }
    const Value groups = CheckedOffsets(Flattened(in[2]), bias[0]);
    Value y = GroupedProduct(in[0], in[1], groups, choices[1], transposed);
    if (in.has(3)) y = y + Gather(in[3], groups, 0);
    return Reshape(y, {choices[0], choices[1], bias[1]});
  };
}

// Gaussian elimination on rows of n * n elements, each a matrix. The largest element is the pivot,
// and the last two rows need no division, so a singular matrix has the right gradient and Hessian.
Value Determinants(Value matrices, int64_t n) {
  Builder& builder = matrices.builder();
  const int64_t count = matrices.shape()[0];
  // The largest pivots come first, and could overflow a narrower type.
  Value product = Full(builder, {DType::kFloat64, {count, 1}}, 1);
  for (; n > 2 && builder.ok(); --n) {
    const auto at = [&](Value positions) {
      const Value list = Reshape(positions, {count, positions.size() / count});
      return Reshape(GatherElements(matrices, list, 1), positions.shape());
    };
    const auto width = static_cast<double>(n);
    const Value best = Reshape(ArgMax(Abs(matrices), 1), {count, 1, 1});
    const Value row = best / width;
    const Value column = best - row * width;
    const auto all_but = [&](Value skipped, DimSpan shape) {
      const Value index = Reshape(Iota(builder, n - 1), shape);
      return index + Cast(LessEqual(skipped, index), DType::kInt64);
    };
    const Value rows = all_but(row, {n - 1, 1}) * width;
    const Value columns = all_but(column, {n - 1});
    const Value pivot = at(best);
    const Value divisor = OneForZero(pivot);
    const Value rest = at(rows + columns) - at(rows + column) / divisor * at(row * width + columns);
    const Value factor = Select(Equal(And(row + column, 1), 1), -pivot, pivot);
    product = product * Cast(Reshape(factor, {count, 1}), DType::kFloat64);
    matrices = Reshape(rest, {count, (n - 1) * (n - 1)});
  }
  const auto element = [&](int64_t position) { return Slice(matrices, 1, position, 1); };
  if (n < 2) return n == 0 ? Cast(product, matrices.dtype()) : matrices;
  const Value last = element(0) * element(3) - element(1) * element(2);
  return Cast(product * Cast(last, DType::kFloat64), matrices.dtype());
}

Value LowerDet(const NodeInputs& in) {
  const Value x = in[0];
  const DimSpan shape = x.shape();
  if (x.rank() < 2 || shape.back() != shape[x.rank() - 2]) {
    return in.builder.Invalid("the last two axes must hold square matrices");
  }
  const Dims batch(shape.begin(), shape.end() - 2);
  if (Product(batch) == 0) return Reshape(x, batch);
  const Value matrices = AsMatrix(x, x.rank() - 2);
  return in.builder.ok() ? Reshape(Determinants(matrices, shape.back()), batch) : matrices;
}

}  // namespace

std::vector<Operator> LinearAlgebraOperators() {
  return {
      {.name = "Det",
       .read = Plain<LowerDet>,
       .takes = Takes::kFloats,
       .note = "At a singular matrix, derivatives are exact up to the second."},
      {.name = "Gemm", .read = ReadGemm, .inputs = {2, 3}, .weight_inputs = {0, 1, 2}},
      {.name = "GroupedMatMul",
       .read = ReadGroupedMatMul,
       .inputs = {3, 4},
       .takes = Takes::kFloats,
       .weight_inputs = {1, 3}},
      {.name = "MatMul", .read = Plain<LowerMatMul>, .inputs = {2}, .weight_inputs = {0, 1}},
  };
}

}  // namespace gradwire
