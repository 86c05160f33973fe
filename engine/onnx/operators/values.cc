// Operators that make a value, or pass one on in some dtype.
#include <optional>
#include <string>

#include "engine/onnx/element_type.h"
#include "engine/onnx/operators/common.h"

namespace gradwire {
namespace {

template <typename T>
std::optional<Tensor> ScalarAttribute(NodeReader& node, const std::string& name) {
  const std::optional<T> number = node.Optional<T>(name);
  return number ? std::optional(Tensor::Of<T>({}, {*number})) : std::nullopt;
}

template <typename List>
std::optional<Tensor> ListAttribute(NodeReader& node, const std::string& name) {
  const std::optional<List> list = node.Optional<List>(name);
  if (!list) return std::nullopt;
  return Tensor::Of<typename List::value_type>({std::ssize(*list)}, *list);
}

Lowering ReadConstant(NodeReader& node) {
  if (node.Optional<std::string>("value_string")) {
    node.Fail(absl::UnimplementedError("strings are not supported"));
  }
  Tensor value;
  for (const std::optional<Tensor>& given :
       {node.Optional<Tensor>("value"), ScalarAttribute<float>(node, "value_float"),
        ScalarAttribute<int64_t>(node, "value_int"),
        ListAttribute<std::vector<float>>(node, "value_floats"),
        ListAttribute<Dims>(node, "value_ints")}) {
    if (given && value) node.Invalid("the attributes give more than one value");
    value = given.value_or(value);
  }
  if (!value) node.Invalid("attribute 'value' is missing");
  return [value](const NodeInputs& in) { return in.builder.Constant(value); };
}

Lowering ReadConstantOfShape(NodeReader& node) {
  const Tensor value = node.Optional<Tensor>("value").value_or(Tensor::Scalar(DType::kFloat32, 0));
  if (value.size() != 1) {
    node.Invalid("attribute 'value' must have one element, not ", value.size());
  }
  return [value](const NodeInputs& in) {
    return BroadcastTo(in.builder.Constant(value.Reshaped({})), KnownList(in, 0));
  };
}

// These matter only for 8-bit floats, which are refused.
void IgnoreRounding(NodeReader& node) {
  node.Flag("saturate", true);
  node.Choice("round_mode", {"up", "down", "nearest"});
}

Lowering ReadCast(NodeReader& node) {
  IgnoreRounding(node);
  const absl::StatusOr<DType> to = ElementType(node.Required<int64_t>("to"));
  node.Fail(to.status());
  return
      [dtype = to.value_or(DType::kFloat32)](const NodeInputs& in) { return Cast(in[0], dtype); };
}

Lowering ReadCastLike(NodeReader& node) {
  IgnoreRounding(node);
  return [](const NodeInputs& in) { return Cast(in[0], in[1].dtype()); };
}

Value LowerIdentity(const NodeInputs& in) { return in[0]; }

}  // namespace

std::vector<Operator> ValueOperators() {
  return {
      {.name = "Cast", .read = ReadCast},
      {.name = "CastLike", .read = ReadCastLike, .inputs = {2}, .fixed_inputs = {1}},
      {.name = "Constant", .read = ReadConstant, .inputs = {0}},
      {.name = "ConstantOfShape", .read = ReadConstantOfShape, .known_inputs = {0}},
      {.name = "Identity", .read = Plain<LowerIdentity>},
  };
}

}  // namespace gradwire
