// Convolution and pooling: typed, checked ways to add the primitives of window_op.h.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "engine/program/builder.h"

namespace gradwire {

inline constexpr int kMaxSpatialAxes = 3;

// How a window moves along one spatial axis. Negative padding crops.
struct WindowAxis {
  int64_t size = 1;  // In taps.
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  // From the first tap to the last.
  int64_t extent() const { return (size - 1) * dilation + 1; }
  // How many places the window takes along an axis of this length.
  int64_t Places(int64_t length) const {
    return (length + pad_before + pad_after - extent()) / stride + 1;
  }
  // The least length along which it takes this many places.
  int64_t Length(int64_t places) const {
    return (places - 1) * stride + extent() - pad_before - pad_after;
  }
};

struct Window {
  absl::InlinedVector<WindowAxis, kMaxSpatialAxes> axes;
  int64_t groups = 1;

  static Window Of(const Instruction& instruction);
  Dims ToAttributes() const;
  int rank() const { return static_cast<int>(axes.size()); }
};

// Whether the numbers of `window` are in range, so that no arithmetic on them overflows. If not, it
// fails the builder.
bool CheckWindow(Builder& builder, const Window& window);

// [N, C, spatial...] to [N, spatial..., C], and back. The compiler cancels these between windows.
Value ChannelsLast(Value x);
Value ChannelsFirst(Value x);

// These take and give images as ONNX has them: [N, C, spatial...].

// `weights` are [output channels, C / groups, the window's sizes...].
Value Convolution(Value x, Value weights, const Window& window);
// The adjoint of that in x, with `weights` [C, output channels / groups, the window's sizes...].
// Each axis of the result has the least length on which the window takes as many places as y has.
Value TransposedConvolution(Value y, Value weights, const Window& window);
Value SumPool(Value x, const Window& window);
Value MaxPool(Value x, const Window& window);
// For each window, the element of `values` at the first maximum of `x`, which has the same type.
Value PickAtMax(Value x, Value values, const Window& window);

}  // namespace gradwire
