#include "engine/program/window.h"

#include <algorithm>

#include "engine/program/ops.h"

namespace gradwire {
namespace {

constexpr size_t kAttributesPerAxis = 5;

// As in ops.cc, a check returns false if the builder has failed, for this or an earlier reason.

bool CheckImage(Value x, const Window& window) {
  Builder& builder = x.builder();
  if (!IsFloat(x.dtype())) {
    builder.Invalid("a window takes floating-point numbers, not ", Name(x.dtype()));
  }
  if (x.rank() != window.rank() + 2) {
    builder.Invalid("a window of ", window.rank(), " axes takes an input of rank ",
                    window.rank() + 2, ", not ", x.rank());
  }
  return CheckWindow(builder, window);
}

bool CheckWeights(Value x, Value weights, const Window& window) {
  if (!CheckImage(x, window)) return false;
  Builder& builder = x.builder();
  const Dims& shape = weights.shape();
  if (weights.dtype() != x.dtype()) {
    builder.Invalid("the input is ", Name(x.dtype()), ", but the weights are ",
                    Name(weights.dtype()));
  } else if (weights.rank() != x.rank() ||
             !std::ranges::equal(DimSpan(shape).subspan(2), window.axes, {}, {},
                                 &WindowAxis::size)) {
    builder.Invalid("weights of shape ", ToString(shape), " do not have the window's sizes");
  } else if (shape[0] % window.groups != 0) {
    builder.Invalid(shape[0], " channels do not make ", window.groups, " equal groups");
  }
  return builder.ok();
}

// Kernels treat apart each place where the window overhangs the image in a new way.
void CheckOverhang(Builder& builder, const WindowAxis& axis, int64_t places) {
  constexpr int64_t kMaxOverhangs = int64_t{1} << 16;
  if (std::min(axis.size, places) <= kMaxOverhangs) return;
  builder.Fail(absl::UnimplementedError(absl::StrCat(
      "a window of ", axis.size, " taps along one axis is past the limit of ", kMaxOverhangs)));
}

// Applies a primitive that has a result for each place of the window on its first operand.
Value Slide(Op op, ValueSpan operands, int64_t channels, const Window& window) {
  const Value x = operands[0];
  Builder& builder = x.builder();
  TensorType type{x.dtype(), {x.shape()[0]}};
  for (int i = 0; i < window.rank(); ++i) {
    const WindowAxis& axis = window.axes[i];
    const int64_t length = x.shape()[i + 1];
    if (const int64_t padded = length + axis.pad_before + axis.pad_after; padded < axis.extent()) {
      return builder.Invalid("a window that spans ", axis.extent(),
                             " does not fit an axis of padded size ", padded);
    }
    CheckOverhang(builder, axis, type.shape.emplace_back(axis.Places(length)));
  }
  type.shape.push_back(channels);
  return ChannelsFirst(builder.Emit(op, std::move(type), operands, window.ToAttributes()));
}

}  // namespace

Window Window::Of(const Instruction& instruction) {
  const Dims& numbers = instruction.attributes;
  Window window{.groups = numbers[0]};
  for (size_t i = 1; i < numbers.size(); i += kAttributesPerAxis) {
    window.axes.push_back(
        {numbers[i], numbers[i + 1], numbers[i + 2], numbers[i + 3], numbers[i + 4]});
  }
  return window;
}

Dims Window::ToAttributes() const {
  Dims numbers = {groups};
  for (const auto& [size, stride, dilation, before, after] : axes) {
    numbers.insert(numbers.end(), {size, stride, dilation, before, after});
  }
  return numbers;
}

bool CheckWindow(Builder& builder, const Window& window) {
  if (window.rank() < 1) builder.Invalid("a window needs at least one spatial axis");
  if (window.rank() > kMaxSpatialAxes) {
    builder.Fail(absl::UnimplementedError(absl::StrCat("windows have at most ", kMaxSpatialAxes,
                                                       " spatial axes, not ", window.rank())));
  }
  const auto check = [&](const char* name, int64_t value, int64_t low, int64_t high) {
    if (value >= low && value <= high) return;
    builder.Invalid(name, " must be from ", low, " to ", high, ", not ", value);
  };
  // A step times the length of any axis stays within 63 bits.
  constexpr int64_t kMaxStep = int64_t{1} << 20;
  check("the number of groups", window.groups, 1, kMaxElements);
  for (const WindowAxis& axis : window.axes) {
    check("a window's size", axis.size, 1, kMaxElements);
    check("a stride", axis.stride, 1, kMaxStep);
    check("a dilation", axis.dilation, 1, kMaxStep);
    check("padding", axis.pad_before, -kMaxElements, kMaxElements);
    check("padding", axis.pad_after, -kMaxElements, kMaxElements);
  }
  return builder.ok();
}

Value ChannelsLast(Value x) {
  Dims order = AllAxes(x);
  if (x.rank() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return Transpose(x, order);
}

Value ChannelsFirst(Value x) {
  Dims order = AllAxes(x);
  if (x.rank() > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return Transpose(x, order);
}

Value Convolution(Value x, Value weights, const Window& window) {
  if (!CheckWeights(x, weights, window)) return Placeholder(x);
  const int64_t channels = x.shape()[1];
  if (channels % window.groups != 0 || channels / window.groups != weights.shape()[1]) {
    return x.builder().Invalid("the input has ", channels, " channels, but the weights take ",
                               weights.shape()[1], " in each of ", window.groups, " groups");
  }
  return Slide(Op::kConv, {ChannelsLast(x), weights}, weights.shape()[0], window);
}

Value TransposedConvolution(Value y, Value weights, const Window& window) {
  if (!CheckWeights(y, weights, window)) return Placeholder(y);
  Builder& builder = y.builder();
  if (y.shape()[1] != weights.shape()[0]) {
    return builder.Invalid("the input has ", y.shape()[1], " channels, but the weights take ",
                           weights.shape()[0]);
  }
  TensorType type{y.dtype(), {y.shape()[0]}};
  for (int i = 0; i < window.rank(); ++i) {
    const WindowAxis& axis = window.axes[i];
    const int64_t length = axis.Length(y.shape()[i + 2]);
    if (length < 0) return builder.Invalid("the padding leaves an axis of size ", length);
    CheckOverhang(builder, axis, type.shape.emplace_back(length));
  }
  if (weights.shape()[1] > kMaxElements / window.groups) {
    return builder.Invalid(window.groups, " groups make too many channels");
  }
  type.shape.push_back(weights.shape()[1] * window.groups);
  return ChannelsFirst(builder.Emit(Op::kConvInputAdjoint, std::move(type),
                                    {ChannelsLast(y), weights}, window.ToAttributes()));
}

// A convolution of each channel with ones.
Value SumPool(Value x, const Window& window) {
  if (!CheckImage(x, window)) return Placeholder(x);
  Window apart = window;
  apart.groups = std::max<int64_t>(x.shape()[1], 1);
  TensorType ones{x.dtype(), {x.shape()[1], std::min<int64_t>(x.shape()[1], 1)}};
  for (const WindowAxis& axis : window.axes) ones.shape.push_back(axis.size);
  return Convolution(x, Full(x.builder(), ones, 1), apart);
}

Value MaxPool(Value x, const Window& window) {
  if (!CheckImage(x, window)) return Placeholder(x);
  return Slide(Op::kMaxPool, {ChannelsLast(x)}, x.shape()[1], window);
}

Value PickAtMax(Value x, Value values, const Window& window) {
  if (!CheckImage(x, window)) return Placeholder(x);
  return Slide(Op::kMaxPoolPick, {ChannelsLast(x), ChannelsLast(values)}, x.shape()[1], window);
}

}  // namespace gradwire
