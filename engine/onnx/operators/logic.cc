// Comparisons, and operators on bools.
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

template <Op kOp>
Value Swapped(const NodeInputs& in) {
  return Apply(kOp, {in[1], in[0]});
}

Value LowerIsNaN(const NodeInputs& in) { return IsNaN(in[0]); }

Lowering ReadIsInf(NodeReader& node) {
  const bool negative = node.Flag("detect_negative", true);
  const bool positive = node.Flag("detect_positive", true);
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    if (negative && positive) return Equal(Abs(x), kInfinity);
    if (negative || positive) return Equal(x, negative ? -kInfinity : kInfinity);
    return Full(in.builder, {DType::kBool, x.shape()}, 0);
  };
}

Operator Comparison(absl::string_view name, Lowering (*read)(NodeReader&)) {
  return {.name = name, .read = read, .inputs = {2}, .fixed_inputs = {0, 1}};
}

}  // namespace

std::vector<Operator> LogicOperators() {
  return {
      Comparison("Equal", Plain<Primitive<Op::kEqual>>),
      Comparison("Greater", Plain<Swapped<Op::kLess>>),
      Comparison("GreaterOrEqual", Plain<Swapped<Op::kLessEqual>>),
      Comparison("Less", Plain<Primitive<Op::kLess>>),
      Comparison("LessOrEqual", Plain<Primitive<Op::kLessEqual>>),
      {.name = "And", .read = Plain<Primitive<Op::kAnd>>, .inputs = {2}, .takes = Takes::kBools},
      {.name = "IsInf", .read = ReadIsInf, .takes = Takes::kFloats, .fixed_inputs = {0}},
      {.name = "IsNaN", .read = Plain<LowerIsNaN>, .takes = Takes::kFloats, .fixed_inputs = {0}},
      {.name = "Not", .read = Plain<Primitive<Op::kNot>>, .takes = Takes::kBools},
      {.name = "Or", .read = Plain<Primitive<Op::kOr>>, .inputs = {2}, .takes = Takes::kBools},
      {.name = "Where", .read = Plain<Primitive<Op::kSelect>>, .inputs = {3}},
      {.name = "Xor", .read = Plain<Primitive<Op::kXor>>, .inputs = {2}, .takes = Takes::kBools},
  };
}

}  // namespace gradwire
