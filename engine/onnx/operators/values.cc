// Operators that make a value, or pass one on in some dtype.
#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "engine/onnx/operators/attributes.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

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
  if (node.Optional<std::string>("value_string") || node.Optional<Strings>("value_strings")) {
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

Lowering ReadEyeLike(NodeReader& node) {
  const Tensor k = Tensor::Of<int64_t>({}, {node.Int("k", 0)});
  const std::optional<DType> dtype = OptionalDType(node, "dtype");
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    if (x.rank() != 2) return in.builder.Invalid("the rank must be 2, not ", x.rank());
    return Cast(Equal(DiagonalIndex(x), in.builder.Constant(k)), dtype.value_or(x.dtype()));
  };
}

// ceil((limit - start) / delta), which may be negative, too large or NaN.
double RangeCount(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  if (IsInteger(start.dtype())) {
    const __int128_t span = __int128_t{limit.ToDims()[0]} - start.ToDims()[0];
    const int64_t step = delta.ToDims()[0];
    const __int128_t count = (span + step + (step > 0 ? -1 : 1)) / step;
    return static_cast<double>(count);
  }
  // ONNX divides in float32, which leaves 0.3 out of a range to 0.3 in steps of 0.1.
  const double steps = (limit.DoubleAt(0) - start.DoubleAt(0)) / delta.DoubleAt(0);
  return std::ceil(start.dtype() == DType::kFloat64 ? steps : static_cast<float>(steps));
}

Value LowerRange(const NodeInputs& in) {
  const DType dtype = in[0].dtype();
  const auto fits = [&](Value x) { return x.dtype() == dtype && x.size() == 1; };
  if (dtype == DType::kBool || !std::ranges::all_of(in.values, fits)) {
    return in.builder.Invalid("start, limit and delta must be single numbers of one dtype");
  }
  if (in.known[2].DoubleAt(0) == 0) return in.builder.Invalid("delta must not be 0");
  const double count = RangeCount(in.known[0], in.known[1], in.known[2]);
  if (std::isnan(count) || count > kMaxElements) {
    return in.builder.Invalid("a range cannot have ", count, " elements");
  }
  const DType wide = IsFloat(dtype) ? DType::kFloat64 : DType::kInt64;
  const Value steps = Iota(in.builder, static_cast<int64_t>(std::max(count, 0.0)));
  const auto scalar = [&](Value x) { return Cast(Reshape(x, {}), wide); };
  return Cast(scalar(in[0]) + Cast(steps, wide) * scalar(in[2]), dtype);
}

Lowering ReadRange(NodeReader& node) {
  node.Int("stash_type", 1);  // No type is more precise than the one that LowerRange counts in.
  return LowerRange;
}

// An index outside the classes marks none.
Lowering ReadOneHot(NodeReader& node) {
  return [axis = node.Int("axis", -1), wraps = node.opset() >= 11](const NodeInputs& in) {
    const double depth = in[1].size() == 1 ? std::trunc(in.known[1].DoubleAt(0)) : -1;
    if (std::isnan(depth) || depth < 0 || depth > kMaxElements) {
      return in.builder.Invalid("the depth must be one number from 0 to ", kMaxElements);
    }
    const int position = NormalizeAxis(in.builder, axis, in[0].rank() + 1);
    Dims shape = in[0].shape();
    shape.insert(shape.begin() + position, 1);
    Value index = Reshape(Cast(in[0], DType::kInt64), shape);
    if (wraps) index = Select(Less(index, 0.0), index + depth, index);
    const Value hot = Equal(index, Ramp(in.builder, DType::kInt64, static_cast<int64_t>(depth),
                                        in[0].rank() + 1 - position));
    const Value values = Reshape(in[2], {2});
    return Select(hot, Slice(values, 0, 1, 1), Slice(values, 0, 0, 1));
  };
}

// These matter only for 8-bit floats, which are refused.
void IgnoreRounding(NodeReader& node) {
  node.Flag("saturate", true);
  node.Choice("round_mode", {"up", "down", "nearest"});
}

Lowering ReadCast(NodeReader& node) {
  IgnoreRounding(node);
  const DType dtype = DTypeOfAttribute(node, node.Required<int64_t>("to"));
  return [dtype](const NodeInputs& in) { return Cast(in[0], dtype); };
}

Lowering ReadCastLike(NodeReader& node) {
  IgnoreRounding(node);
  return [](const NodeInputs& in) { return Cast(in[0], in[1].dtype()); };
}

Value LowerIdentity(const NodeInputs& in) { return in[0]; }

Value LowerStopGradient(const NodeInputs& in) {
  return IsFloat(in[0].dtype()) ? StopGradient(in[0]) : in[0];
}

}  // namespace

std::vector<Operator> ValueOperators() {
  return {
      {.name = "Cast", .read = ReadCast},
      {.name = "CastLike", .read = ReadCastLike, .inputs = {2}, .fixed_inputs = {1}},
      {.name = "Constant", .read = ReadConstant, .inputs = {0}},
      {.name = "ConstantOfShape", .read = ReadConstantOfShape, .known_inputs = {0}},
      {.name = "EyeLike", .read = ReadEyeLike, .reads_only_types = true, .fixed_inputs = {0}},
      {.name = "Identity", .read = Plain<LowerIdentity>},
      {.name = "OneHot",
       .read = ReadOneHot,
       .inputs = {3},
       .known_inputs = {1},
       .fixed_inputs = {0, 1, 2}},
      {.name = "Range",
       .read = ReadRange,
       .inputs = {3},
       .known_inputs = {0, 1, 2},
       .fixed_inputs = {0, 1, 2},
       .note = "Has derivatives for its start and its step."},
      {.domain = kGradwireDomain,
       .name = "StopGradient",
       .read = Plain<LowerStopGradient>,
       .fixed_inputs = {0}},
  };
}

}  // namespace gradwire
