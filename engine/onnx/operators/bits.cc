// Operators on the bits of numbers.
#include "engine/onnx/operators/attributes.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

Lowering ReadBitShift(NodeReader& node) {
  node.Required<std::string>("direction");
  const bool left = node.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? Primitive<Op::kShiftLeft> : Primitive<Op::kShiftRight>;
}

Lowering ReadBitCast(NodeReader& node) {
  const DType dtype = DTypeOfAttribute(node, node.Required<int64_t>("to"));
  return [dtype](const NodeInputs& in) { return BitCast(in[0], dtype); };
}

template <Op kOp>
Operator Bitwise(absl::string_view name) {
  return {.name = name,
          .read = Plain<Primitive<kOp>>,
          .inputs = {SignatureOf(kOp).operands},
          .takes = Takes::kIntegers};
}

}  // namespace

std::vector<Operator> BitOperators() {
  return {
      {.name = "BitCast", .read = ReadBitCast, .fixed_inputs = {0}},
      {.name = "BitShift", .read = ReadBitShift, .inputs = {2}, .takes = Takes::kIntegers},
      Bitwise<Op::kAnd>("BitwiseAnd"),
      Bitwise<Op::kNot>("BitwiseNot"),
      Bitwise<Op::kOr>("BitwiseOr"),
      Bitwise<Op::kXor>("BitwiseXor"),
  };
}

}  // namespace gradwire
