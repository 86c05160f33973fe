// Matrix products, normalisation and dropout.
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

// A vector is a row on the left and a column on the right, and the product lacks that axis.
Value LowerMatMul(const NodeInputs& in) {
  const Value a = in[0];
  const Value b = in[1];
  const Value product =
      MatMul(a.rank() == 1 ? AsMatrix(a, 0) : a, b.rank() == 1 ? AsMatrix(b, 1) : b);
  Dims added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return Squeeze(product, added);
}

Lowering ReadGemm(NodeReader& node) {
  const double alpha = node.Float("alpha", 1);
  const double beta = node.Float("beta", 1);
  const bool transpose_a = node.Flag("transA", false);
  const bool transpose_b = node.Flag("transB", false);
  return [=](const NodeInputs& in) {
    if (in[0].rank() != 2 || in[1].rank() != 2) {
      return in.builder.Invalid("A and B must have rank 2, not ", in[0].rank(), " and ",
                                in[1].rank());
    }
    const Value product = alpha * MatMul(in[0], in[1], transpose_a, transpose_b);
    if (!in.has(2) || beta == 0) return product;
    return product + BroadcastTo(ScalarLike(product, beta) * in[2], product.shape());
  };
}

Lowering ReadDropout(NodeReader& node) {
  node.IsStillAttribute("ratio", 1, 12);
  node.Float("ratio", 0);
  node.Int("seed", 0);
  return [bool_mask = node.opset() >= 10](const NodeInputs& in) -> Lowered {
    if (in.has(2) && (in[2].dtype() != DType::kBool || in[2].size() != 1)) {
      return in.builder.Invalid("training_mode must be one bool, not ", ToString(in[2].type()));
    }
    if (in.has(2) && in.known[2].DoubleAt(0) != 0) {
      return in.builder.Fail(absl::UnimplementedError("training mode is not supported"));
    }
    const DType mask = bool_mask ? DType::kBool : in[0].dtype();
    return Values{in[0], Full(in.builder, {mask, in[0].shape()}, 1)};
  };
}

}  // namespace

std::vector<Operator> LayerOperators() {
  return {
      {.name = "Dropout",
       .read = ReadDropout,
       .inputs = {1, 3},
       .outputs = {1, 2},
       .known_inputs = {2},
       .fixed_inputs = {1}},
      {.name = "Gemm",
       .read = ReadGemm,
       .inputs = {2, 3},
       .takes = Takes::kFloatsSoFar,
       .weight_inputs = {0, 1, 2}},
      {.name = "MatMul",
       .read = Plain<LowerMatMul>,
       .inputs = {2},
       .takes = Takes::kFloatsSoFar,
       .weight_inputs = {0, 1}},
  };
}

}  // namespace gradwire
