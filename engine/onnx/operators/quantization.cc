// Integers that stand for real numbers: scale * (integer - zero point).
#include <optional>

#include "engine/onnx/operators/attributes.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

// An attribute that names a dtype, or none with 0.
std::optional<DType> ReadDType(NodeReader& node, const std::string& name, int64_t since) {
  const int64_t number = node.opset() >= since ? node.Int(name, 0) : 0;
  return number != 0 ? std::optional(DTypeOfAttribute(node, number)) : std::nullopt;
}

// Which elements of a tensor share a scale or a zero point: all, a slice along `axis`, or a block.
struct Granularity {
  static Granularity Read(NodeReader& node) {
    const Granularity read = {node.opset() >= 13 ? node.Int("axis", 1) : 1,
                              node.opset() >= 21 ? node.Int("block_size", 0) : 0};
    if (read.block < 0) node.Invalid("attribute 'block_size' must not be negative");
    return read;
  }

  // `parameter` in a shape that broadcasts to that of `x`.
  Value Spread(Value parameter, Value x) const {
    if (parameter.size() == 1) return Reshape(parameter, {});
    Builder& builder = x.builder();
    const int position = NormalizeAxis(builder, axis, x.rank());
    if (!builder.ok()) return parameter;
    const int64_t length = x.shape()[position];
    const int64_t width = std::min(block, kMaxElements);
    Dims expected = {length};
    if (block > 0) {
      expected = x.shape();
      expected[position] = CeilDiv(length, width);
    }
    if (parameter.shape() != expected) {
      return builder.Invalid("a scale or zero point must be one number or have shape ",
                             ToString(expected), ", not ", ToString(parameter.shape()));
    }
    if (block == 0) return Reshape(parameter, IndexAlong(x, position).shape());
    return Gather(parameter, Iota(builder, length) / static_cast<double>(width), position);
  }

  int64_t axis = 1;
  int64_t block = 0;
};

// The nearest integer to a number of steps from the zero point, which gives the dtype.
Value ToLevel(Value steps, Value zero_point) {
  if (!IsInteger(zero_point.dtype())) {
    return steps.builder().Invalid("cannot quantise to ", Name(zero_point.dtype()));
  }
  const Value whole = Round(Widened(steps));
  return Cast(whole + Cast(zero_point, whole.dtype()), zero_point.dtype());
}

// The other way. The zero point may be absent.
Value ToSteps(Value levels, Value zero_point, DType dtype) {
  Builder& builder = levels.builder();
  if (!IsInteger(levels.dtype())) {
    return builder.Invalid("quantised numbers must be integers, not ", Name(levels.dtype()));
  }
  if (!zero_point) return Cast(levels, dtype);
  if (zero_point.dtype() != levels.dtype()) {
    return builder.Invalid("the zero point of ", Name(levels.dtype()), " numbers cannot be ",
                           Name(zero_point.dtype()));
  }
  return Cast(levels, dtype) - Cast(zero_point, dtype);
}

Lowering ReadQuantize(NodeReader& node) {
  const Granularity granularity = Granularity::Read(node);
  const std::optional<DType> stated = ReadDType(node, "output_dtype", 21);
  const std::optional<DType> precision = ReadDType(node, "precision", 23);
  if (node.opset() >= 19) node.Flag("saturate", true);  // It concerns 8-bit floats alone.
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    const Value zero_point = in.has(2) ? granularity.Spread(in[2], x)
                                       : in.builder.Scalar(stated.value_or(DType::kUint8), 0);
    if (stated && zero_point.dtype() != stated) {
      return in.builder.Invalid("'output_dtype' is ", Name(*stated), ", but the zero point is ",
                                Name(zero_point.dtype()));
    }
    const DType dtype =
        precision.value_or(IsFloat(in[1].dtype()) ? in[1].dtype() : DType::kFloat64);
    return ToLevel(Cast(x, dtype) / Cast(granularity.Spread(in[1], x), dtype), zero_point);
  };
}

Lowering ReadDequantize(NodeReader& node) {
  const Granularity granularity = Granularity::Read(node);
  const std::optional<DType> stated = ReadDType(node, "output_dtype", 23);
  return [=](const NodeInputs& in) {
    if (!IsFloat(in[1].dtype())) {
      return in.builder.Invalid("the scale must be a float, not ", Name(in[1].dtype()));
    }
    const Value scale = Widened(granularity.Spread(in[1], in[0]));
    const Value zero_point = in.has(2) ? granularity.Spread(in[2], in[0]) : Value();
    return Cast(ToSteps(in[0], zero_point, scale.dtype()) * scale, stated.value_or(in[1].dtype()));
  };
}

Values DynamicQuantize(const NodeInputs& in) {
  constexpr double kSteps = 255;
  const Value x = Widened(in[0]);
  const Value low = Min(Reshape(Reduce(Op::kReduceMin, x, AllAxes(x)), {}), 0);
  const Value high = Max(Reshape(Reduce(Op::kReduceMax, x, AllAxes(x)), {}), 0);
  const Value scale = Select(Equal(low, high), ScalarLike(x, 1), (high - low) / kSteps);
  const Value zero_point = ToLevel(-low / scale, in.builder.Scalar(DType::kUint8, 0));
  return {ToLevel(x / scale, zero_point), Cast(scale, in[0].dtype()), zero_point};
}

// A product of quantised tensors is done by the operator for floats, in a dtype that makes it
// exact. The two kinds differ in how a parameter for each row, column or channel is laid out.
class MatrixProduct {
 public:
  explicit MatrixProduct(NodeReader& node) : multiply_(FindOperator("", "MatMul")->read(node)) {}

  // float32 holds any sum of 256 products of differences of bytes.
  static DType ExactDType(Value a) {
    return a.rank() > 0 && a.shape().back() <= 256 ? DType::kFloat32 : DType::kFloat64;
  }
  static Value ForLeft(Value parameter, Value a) {
    if (parameter.rank() == 1) parameter = Reshape(parameter, {parameter.size(), 1});
    return SameAlong(parameter, a, -1);
  }
  static Value ForRight(Value parameter, Value b) { return SameAlong(parameter, b, -2); }
  static Value RightForResult(Value parameter, Value b, Value /*y*/) {
    return ForRight(parameter, b);
  }

  Value operator()(const NodeInputs& in) const { return std::get<Value>(multiply_(in)); }

 private:
  static Value SameAlong(Value parameter, Value matrices, int summed_axis) {
    if (parameter.size() == 1) return Reshape(parameter, {});
    if (matrices.rank() < 2) return matrices.builder().Invalid("a vector takes one scale and zero");
    Dims shape = matrices.shape();
    shape[matrices.rank() + summed_axis] = 1;
    return BroadcastTo(parameter, shape);
  }

  Lowering multiply_;
};

class ImageProduct {
 public:
  explicit ImageProduct(NodeReader& node) : convolve_(FindOperator("", "Conv")->read(node)) {}

  static DType ExactDType(Value /*x*/) { return DType::kFloat64; }
  static Value ForLeft(Value parameter, Value /*x*/) { return Reshape(parameter, {}); }
  static Value ForRight(Value parameter, Value w) { return Granularity{0}.Spread(parameter, w); }
  static Value RightForResult(Value parameter, Value /*w*/, Value y) {
    return Granularity{1}.Spread(parameter, y);
  }

  Value operator()(const NodeInputs& in) const { return std::get<Value>(convolve_(in)); }

 private:
  Lowering convolve_;
};

struct Quantized {
  Value levels;
  Value zero_point;  // May be absent.
};

template <typename Kind>
Value ExactProduct(const Kind& product, Quantized left, Quantized right) {
  Builder& builder = left.levels.builder();
  const DType dtype = Kind::ExactDType(left.levels);
  const auto steps = [&](Quantized x, Value (*arrange)(Value, Value)) {
    if (SizeOf(x.levels.dtype()) != 1) {
      return builder.Invalid("it takes int8 or uint8, not ", Name(x.levels.dtype()));
    }
    return ToSteps(x.levels, x.zero_point ? arrange(x.zero_point, x.levels) : Value(), dtype);
  };
  const NodeInputs operands = {builder, {steps(left, Kind::ForLeft), steps(right, Kind::ForRight)}};
  return builder.ok() ? product(operands) : left.levels;
}

// (left, right, left's zero point, right's) -> int32
template <typename Kind>
Lowering ReadIntegerProduct(NodeReader& node) {
  return [product = Kind(node)](const NodeInputs& in) {
    const auto operand = [&](size_t i) {
      return Quantized{in[i], in.has(i + 2) ? in[i + 2] : Value()};
    };
    return Cast(ExactProduct(product, operand(0), operand(1)), DType::kInt32);
  };
}

// (left, its scale and zero point, right, likewise, the result's scale and zero point, a bias)
template <typename Kind>
Lowering ReadScaledProduct(NodeReader& node) {
  return [product = Kind(node)](const NodeInputs& in) {
    const auto wide = [](Value x) { return Cast(x, DType::kFloat64); };
    Value sum = wide(ExactProduct(product, {in[0], in[2]}, {in[3], in[5]}));
    if (in.has(8)) sum = sum + wide(Kind::RightForResult(in[8], in[3], sum));
    const Value scale = Widened(Kind::ForLeft(in[1], in[0])) *
                        Widened(Kind::RightForResult(in[4], in[3], sum)) /
                        Widened(Reshape(in[6], {}));
    return ToLevel(sum * wide(BroadcastTo(scale, sum.shape())), Reshape(in[7], {}));
  };
}

}  // namespace

std::vector<Operator> QuantizationOperators() {
  return {
      {.name = "ConvInteger", .read = ReadIntegerProduct<ImageProduct>, .inputs = {2, 4}},
      {.name = "DequantizeLinear", .read = ReadDequantize, .inputs = {2, 3}, .fixed_inputs = {1}},
      {.name = "DynamicQuantizeLinear",
       .read = Plain<DynamicQuantize>,
       .outputs = {3},
       .takes = Takes::kFloats},
      {.name = "MatMulInteger", .read = ReadIntegerProduct<MatrixProduct>, .inputs = {2, 4}},
      {.name = "QLinearConv",
       .read = ReadScaledProduct<ImageProduct>,
       .inputs = {8, 9},
       .fixed_inputs = {1, 4, 6}},
      {.name = "QLinearMatMul",
       .read = ReadScaledProduct<MatrixProduct>,
       .inputs = {8},
       .fixed_inputs = {1, 4, 6}},
      {.name = "QuantizeLinear",
       .read = ReadQuantize,
       .inputs = {2, 3},
       .fixed_inputs = {1},
       .note = "The result is an integer, so no gradient passes through it."},
  };
}

}  // namespace gradwire
