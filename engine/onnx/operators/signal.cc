// Fourier transforms, and the windows and filter banks that go with them.
#include <algorithm>
#include <array>
#include <numbers>

#include "engine/onnx/operators/attributes.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/fourier.h"

namespace gradwire {
namespace {

// The one integer in a known input, which must be at least `least`.
int64_t KnownNumber(const NodeInputs& in, size_t position, const char* name, int64_t least) {
  const Dims list = KnownList(in, position);
  if (list.size() == 1 && list[0] >= least && list[0] <= kMaxElements) return list[0];
  in.builder.Invalid("'", name, "' must be one integer from ", least, " to ", kMaxElements,
                     ", not ", ToString(list));
  return least;
}

struct DftOptions {
  bool inverse = false;
  bool onesided = false;  // The spectrum is the first half of that of a real signal.
};

// The terms that the missing half of a spectrum mirrors count twice, for the real part of the sum.
Complex WholeSpectrum(Complex half, int64_t length) {
  half = WithRows(half, length / 2 + 1);
  const Value bin = Ramp(half.real.builder(), DType::kInt64, length / 2 + 1, 2);
  const Value mirrored = And(Less(0, bin), Less(bin * 2, static_cast<double>(length)));
  const Value times = Cast(mirrored, half.real.dtype()) + 1;
  return {half.real * times, half.imaginary ? half.imaginary * times : Value()};
}

// The last axis of `x` holds a real part, and perhaps an imaginary one.
Value Dft(Value x, int axis, int64_t length, DftOptions options) {
  Builder& builder = x.builder();
  if (!builder.ok()) return x;
  const int64_t parts = x.shape().back();
  if (parts != 1 && parts != 2) return builder.Invalid("the last axis must be 1 or 2, not ", parts);
  if (length < 1) return builder.Invalid("the length must be positive, not ", length);
  Dims swap = AllAxes(x);
  std::swap(swap[0], swap[axis]);
  const Value swapped = Transpose(Widened(x), swap);
  const auto part = [&](int64_t index) { return AsMatrix(Slice(swapped, -1, index, 1), 1); };

  Complex z = {part(0), parts == 2 ? part(1) : Value()};
  const bool to_real = options.inverse && options.onesided;
  if (to_real) z = WholeSpectrum(z, length);
  z = FourierTransform(WithRows(z, length), options.inverse);

  Dims shape = swapped.shape();
  shape.front() = options.onesided && !options.inverse ? length / 2 + 1 : length;
  shape.back() = 1;
  z = WithRows(z, shape.front());
  Value y = Reshape(z.real, shape);
  if (!to_real) y = Concat({y, Reshape(z.imaginary, shape)}, -1);
  if (options.inverse) y = y / static_cast<double>(length);
  return Cast(Transpose(y, swap), x.dtype());
}

Lowering ReadDft(NodeReader& node) {
  const DftOptions options = {node.Flag("inverse", false), node.Flag("onesided", false)};
  const int64_t fallback = node.IsStillAttribute("axis", 2, 20) ? node.Int("axis", 1) : -2;
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    const int axis = NormalizeAxis(
        in.builder, in.has(2) ? KnownNumber(in, 2, "axis", -kMaxRank) : fallback, x.rank());
    if (!in.builder.ok()) return x;
    if (axis == x.rank() - 1) return in.builder.Invalid("the last axis cannot be transformed");
    const int64_t size = x.shape()[axis];
    const int64_t whole = options.inverse && options.onesided ? 2 * (size - 1) : size;
    return Dft(x, axis, in.has(1) ? KnownNumber(in, 1, "dft_length", 1) : whole, options);
  };
}

Lowering ReadStft(NodeReader& node) {
  const DftOptions options = {.onesided = node.Flag("onesided", true)};
  return [=](const NodeInputs& in) {
    Builder& builder = in.builder;
    // PyTorch's exporters leave out the last axis of a real signal.
    const Value x =
        in[0].rank() == 2 ? Reshape(in[0], {in[0].shape()[0], in[0].shape()[1], 1}) : in[0];
    if (x.rank() != 3) return builder.Invalid("the signal must have rank 3, not ", x.rank());
    const int64_t samples = x.shape()[1];
    const int64_t step = KnownNumber(in, 1, "frame_step", 1);
    const int64_t unstated = in.has(2) ? in[2].size() : samples;
    const int64_t length = in.has(3) ? KnownNumber(in, 3, "frame_length", 1) : unstated;
    if (length > samples) {
      return builder.Invalid("a frame of ", length, " is longer than the signal of ", samples);
    }
    if (in.has(2) && in[2].shape() != Dims{length}) {
      return builder.Invalid("the window must have shape [", length, "], not ",
                             ToString(in[2].shape()));
    }
    const Value starts =
        Ramp(builder, DType::kInt64, (samples - length) / step + 1, 2) * static_cast<double>(step);
    Value frames = Widened(Gather(x, starts + Iota(builder, length), 1));
    if (in.has(2)) frames = frames * Reshape(Widened(in[2]), {length, 1});
    return Cast(Dft(frames, 2, length, options), x.dtype());
  };
}

DType ReadOutputDType(NodeReader& node) {
  return DTypeOfAttribute(node, node.Int("output_datatype", 1));
}

// The window a0 - a1 cos(t) + a2 cos(2 t), as t goes round once.
Lowering CosineWindow(NodeReader& node, std::array<double, 3> a) {
  const DType dtype = ReadOutputDType(node);
  const bool periodic = node.Flag("periodic", true);
  return [=](const NodeInputs& in) {
    const int64_t size = KnownNumber(in, 0, "size", 0);
    const auto period = static_cast<double>(std::max<int64_t>(periodic ? size : size - 1, 1));
    const Value t = Ramp(in.builder, DType::kFloat64, size) * (2 * std::numbers::pi / period);
    return Cast(a[0] - a[1] * Apply(Op::kCos, {t}) + a[2] * Apply(Op::kCos, {2 * t}), dtype);
  };
}

Lowering ReadHann(NodeReader& node) { return CosineWindow(node, {0.5, 0.5, 0}); }
Lowering ReadHamming(NodeReader& node) {
  if (node.opset() < 29) return CosineWindow(node, {25. / 46, 21. / 46, 0});
  return CosineWindow(node, {node.Float("alpha", 0.54F), node.Float("beta", 0.46F), 0});
}
Lowering ReadBlackman(NodeReader& node) { return CosineWindow(node, {0.42, 0.5, 0.08}); }

// Triangles whose corners are evenly spaced in mels, and then moved down to whole bins.
Lowering ReadMelWeightMatrix(NodeReader& node) {
  return [dtype = ReadOutputDType(node)](const NodeInputs& in) {
    const int64_t bands = KnownNumber(in, 0, "num_mel_bins", 0);
    const int64_t length = KnownNumber(in, 1, "dft_length", 1);
    const auto rate = static_cast<double>(KnownNumber(in, 2, "sample_rate", 1));
    constexpr double kKneeHertz = 700;
    const auto pitch = [&](Value hertz) {  // Mels, but for a factor.
      return Apply(Op::kLog1p, {Reshape(Cast(hertz, DType::kFloat64), {}) / kKneeHertz});
    };
    const Value step = (pitch(in[4]) - pitch(in[3])) / static_cast<double>(bands + 2);
    const Value pitches = Ramp(in.builder, DType::kFloat64, bands + 2) * step + pitch(in[3]);
    const Value hertz = Apply(Op::kExpm1, {pitches}) * kKneeHertz;
    const Value corners = Floor(hertz * static_cast<double>(length + 1) / rate);

    const Value low = Slice(corners, 0, 0, bands);
    const Value peak = Slice(corners, 0, 1, bands);
    const Value high = Slice(corners, 0, 2, bands);
    const Value bin = Ramp(in.builder, DType::kFloat64, length / 2 + 1, 2);
    const Value run = Select(Less(bin, peak), peak - low, high - peak);
    return Cast(Max(1 - Abs(bin - peak) / Max(run, 1), 0), dtype);
  };
}

}  // namespace

std::vector<Operator> SignalOperators() {
  return {
      {.name = "BlackmanWindow", .read = ReadBlackman, .known_inputs = {0}},
      {.name = "DFT",
       .read = ReadDft,
       .inputs = {1, 3},
       .takes = Takes::kFloats,
       .known_inputs = {1, 2}},
      {.name = "HammingWindow", .read = ReadHamming, .known_inputs = {0}},
      {.name = "HannWindow", .read = ReadHann, .known_inputs = {0}},
      {.name = "MelWeightMatrix",
       .read = ReadMelWeightMatrix,
       .inputs = {5},
       .known_inputs = {0, 1, 2},
       .fixed_inputs = {3, 4}},
      {.name = "STFT",
       .read = ReadStft,
       .inputs = {2, 4},
       .takes = Takes::kFloats,
       .known_inputs = {1, 3},
       .fixed_inputs = {2}},
  };
}

}  // namespace gradwire
