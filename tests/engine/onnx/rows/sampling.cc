// Most images here are linear in their coordinates, so a linear sample is the formula of its place.
#include <iterator>
#include <string>

#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {
namespace {

using enum DType;

Literal Of(DType dtype, const Dims& shape, const Numbers& elements) {
  return {dtype, shape, elements};
}
Literal Scales(const Numbers& list) { return Typed(kFloat32, list); }
Literal Int(double value) { return Ints({}, {value}); }

std::string Resize(const std::string& attributes, const std::string& inputs) {
  return "Resize<" + attributes + ">(a, " + inputs + ")";
}

std::string Linear(const std::string& mapping, const std::string& inputs = ", , b") {
  return Resize(R"(mode = "linear", coordinate_transformation_mode = ")" + mapping + '"', inputs);
}

std::vector<OperatorRow> ResizeRows() {
  const Literal four = Counting({4});
  const Literal two = Floats({1, 3});
  const Literal spike = Floats({0, 8, 0, 0});
  return {
      {"Resize(a, , b)",
       {Counting({2, 1}), Scales({1.5, 2})},
       {Floats({3, 2}, {1, 1, 1, 1, 2, 2})}},
      {Resize(R"(nearest_mode = "floor")", ", b"),
       {Counting({10}), Scales({0.7})},
       {Floats({1, 2, 4, 5, 6, 8, 9})}},
      {"Resize(a, , , b)", {Bools({0, 1}), Ints({4})}, {Bools({0, 0, 1, 1})}},
      {"Resize(a, , , b)", {four, Ints({0})}, {Floats({0}, {})}},
      {"Resize(a, , , b)", {four, Ints({2})}, {Floats({1, 3})}},
      {Resize(R"(nearest_mode = "round_prefer_ceil")", ", , b"),
       {four, Ints({2})},
       {Floats({2, 4})}},
      {Resize(R"(axes = [-1, 0], keep_aspect_ratio_policy = "not_larger")", ", , b"),
       {Counting({2, 4}), Ints({2, 7})},
       {Floats({1, 2}, {1, 3})}},
      {Linear("half_pixel"), {two, Ints({4})}, {Floats({1, 1.5, 2.5, 3})}},
      {Linear("half_pixel"),
       {Typed(kUint8, {0, 255}), Ints({4})},
       {Typed(kUint8, {0, 64, 191, 255})}},
      {Linear("asymmetric"), {two, Ints({4})}, {Floats({1, 2, 3, 3})}},
      {Linear("pytorch_half_pixel"), {two, Ints({1})}, {Floats({1}, {1})}},
      {Linear("align_corners"),
       {Counting({2, 2}), Ints({3, 3})},
       {Floats({3, 3}, {1, 1.5, 2, 2, 2.5, 3, 3, 3.5, 4})}},
      {Linear("half_pixel_symmetric", ", b"), {Counting({5}), Scales({0.5})}, {Floats({2, 4})}},
      {Linear("tf_crop_and_resize", "b, , c"),
       {four, Floats({0.25, 1.25}), Ints({3})},
       {Floats({1.75, 3.25, 0})}},
      // Weights 1, 3, 3, 1 over 8, of which the outermost falls on the edge or is left out.
      {Resize(R"(mode = "linear", antialias = 1)", ", , b"), {spike, Ints({2})}, {Floats({3, 1})}},
      {Resize(R"(mode = "linear", antialias = 1, exclude_outside = 1)", ", , b"),
       {spike, Ints({2})},
       {Floats({24. / 7, 8. / 7})}},
      // Half way, the weights are a, 4 - a, 4 - a, a over 8.
      {Resize(R"(mode = "cubic", cubic_coeff_a = -0.5)", ", , b"),
       {spike, Ints({2})},
       {Floats({4.5, -0.5})}},
      {R"(Resize<mode = "linear">(a, b))", {two, Scales({2})}, {Floats({1, 2, 3, 3})}, 10},
      {"Resize(a, b, c, d)", {two, Scales({}), Scales({}), Ints({3})}, {Floats({1, 1, 3})}, 11},
      {"Upsample(a, b)", {two, Scales({2.5})}, {Floats({1, 1, 1, 3, 3})}, 9},
  };
}

std::vector<OperatorRow> GridRows() {
  const Literal line = Counting({1, 1, 4});
  // The places -0.75, 1.25 and 4.25.
  const Literal grid = Floats({1, 3, 1}, {-1.125, -0.125, 1.375});
  const auto samples = [](const Numbers& values) { return Floats({1, 1, 3}, values); };
  const Literal theta = Floats({1, 2, 3}, {1, 2, 3, 4, 0, -1});
  return {
      {"GridSample(a, b)", {line, grid}, {samples({0.25, 2.25, 0})}},
      {R"(GridSample<padding_mode = "border">(a, b))", {line, grid}, {samples({1, 2.25, 4})}},
      {R"(GridSample<padding_mode = "reflection">(a, b))",
       {line, grid},
       {samples({1, 2.25, 3.75})}},
      {R"(GridSample<padding_mode = "reflection", align_corners = 1>(a, b))",
       {line, grid},
       {samples({1.1875, 2.3125, 3.4375})}},
      {R"(GridSample<mode = "nearest">(a, b))", {line, grid}, {samples({0, 2, 0})}},
      {R"(GridSample<mode = "cubic">(a, b))",
       {Floats({1, 1, 4}, {0, 32, 0, 0}), Floats({1, 2, 1}, {0, 0.5})},
       {Floats({1, 1, 2}, {19, -3})}},
      {R"(GridSample<mode = "bilinear", align_corners = 1>(a, b))",
       {Counting({2, 1, 2, 2}), Floats({2, 1, 1, 2}, {0.5, -0.5, 0, 0.5})},
       {Floats({2, 1, 1, 1}, {2.25, 7})},
       16},
      {"AffineGrid(a, b)", {theta, Ints({1, 1, 1, 2})}, {Floats({1, 1, 2, 2}, {2.5, -3, 3.5, 1})}},
      {"AffineGrid<align_corners = 1>(a, b)",
       {theta, Ints({1, 1, 2, 2})},
       {Floats({1, 2, 2, 2}, {0, -5, 2, 3, 4, -5, 6, 3})}},
      {"Col2Im<pads = [1, 0]>(a, b, c)",
       {Counting({1, 2, 3}), Ints({3}), Ints({2})},
       {Floats({1, 1, 3}, {6, 8, 6})}},
      // The taps lie at 0.25 and 1.5, and then at 0.75 and 2.5, which is half outside.
      {"DeformConv(a, b, c, d, e)",
       {Counting({1, 1, 3}), Floats({1, 1, 2}, {2, -1}), Floats({1, 2, 2}, {0.25, -0.25, 0.5, 0.5}),
        Floats({1}, {10}), Floats({1, 2, 2}, {1, 2, 0.5, 1})},
       {Floats({1, 1, 2}, {11.25, 15.5})}},
  };
}

std::vector<OperatorRow> DetectionRows() {
  const Literal image = Counting({1, 1, 3, 3});
  const Literal region = Floats({1, 4}, {0.5, 0.75, 2.25, 2});
  const Literal boxes = Floats({1, 3, 4}, {0, 0, 2, 2, 2, 3, 0, 0, 5, 5, 6, 6});
  const Literal scores = Floats({1, 2, 3}, {3, 2, 1, 1, 2, 2});
  return {
      {"RoiAlign<output_width = 2>(a, b, c)",
       {image, region, Ints({0})},
       {Floats({1, 1, 1, 2}, {4.0625, 4.9375})}},
      {"RoiAlign<sampling_ratio = 1>(a, b, c)",
       {image, region, Ints({0})},
       {Floats({1, 1, 1, 1}, {6.5})},
       10},
      // The largest of the four weighted corners of the one sample, at (0.875, 0.875).
      {R"(RoiAlign<mode = "max", sampling_ratio = 1>(a, b, c))",
       {image, region, Ints({0})},
       {Floats({1, 1, 1, 1}, {5 * 0.875 * 0.875})}},
      {"MaxRoiPool<pooled_shape = [1, 2]>(a, b)",
       {image, Floats({1, 5}, {0.25, 0, 0, 2, 1})},
       {Floats({1, 1, 1, 2}, {5, 6})}},
      // The first two boxes overlap by two thirds.
      {"NonMaxSuppression(a, b, c, d)",
       {boxes, scores, Ints({5}), Float(0.5)},
       {Ints({4, 3}, {0, 0, 0, 0, 0, 2, 0, 1, 1, 0, 1, 2})}},
      {"NonMaxSuppression(a, b, c, d, e)",
       {boxes, scores, Int(2), Float(0.75), Float(2.5)},
       {Ints({1, 3}, {0, 0, 0})}},
      {"NonMaxSuppression(a, b)", {boxes, scores}, {Ints({0, 3}, {})}},
  };
}

std::vector<OperatorRow> SignalRows() {
  const Literal signal = Counting({1, 4, 1});
  const Literal half = Floats({1, 3, 2}, {10, 0, -2, 2, -2, 0});
  const Literal spectrum = Floats({1, 4, 2}, {10, 0, -2, 2, -2, 0, -2, -2});
  return {
      {"DFT(a)", {signal}, {spectrum}},
      {"DFT<onesided = 1>(a)", {signal}, {half}, 17},
      {"DFT<onesided = 1, inverse = 1>(a)", {half}, {signal}},
      {"DFT<inverse = 1>(a)", {spectrum}, {Floats({1, 4, 2}, {1, 0, 2, 0, 3, 0, 4, 0})}},
      {"DFT(a, b, c)", {signal, Int(2), Int(1)}, {Floats({1, 2, 2}, {3, 0, -1, 0})}},
      {"STFT(a, b, c)",
       {signal, Int(2), Floats({1, 2})},
       {Floats({1, 2, 2, 2}, {5, 0, -3, 0, 11, 0, -5, 0})}},
      {"HannWindow(a)", {Int(4)}, {Typed(kFloat32, {0, 0.5, 1, 0.5})}},
      {"HammingWindow<periodic = 0>(a)", {Int(3)}, {Typed(kFloat32, {2. / 23, 1, 2. / 23})}},
      {"BlackmanWindow(a)", {Int(4)}, {Typed(kFloat32, {0, 0.34, 1, 0.34})}},
      // The corners are near 0, 700 and 2100 Hz, which are bins 0, 2 and 6.
      {"MelWeightMatrix<output_datatype = 11>(a, b, c, d, e)",
       {Int(1), Int(12), Int(4200), Float(4), Float(4900)},
       {Of(kFloat64, {7, 1}, {0, 0.5, 1, 0.75, 0.5, 0.25, 0})}},
  };
}

std::vector<OperatorRow> QuantizationRows() {
  const auto byte = [](double value) { return Of(kUint8, {}, {value}); };
  const Literal left = Of(kUint8, {2, 2}, {1, 2, 255, 4});
  const Literal right = Of(kInt8, {2, 2}, {-128, 1, 2, 3});
  const Literal line = Of(kUint8, {1, 1, 3}, {1, 3, 255});
  const Literal filters = Of(kInt8, {2, 1, 2}, {1, -1, 2, 3});
  return {
      {"QuantizeLinear(a, b)",
       {Floats({-4, 1, 3, 5, 1000}), Float(2)},
       {Typed(kUint8, {0, 0, 2, 2, 255})}},
      {"QuantizeLinear<axis = 0>(a, b, c)",
       {Counting({2, 2}), Floats({0.5, 2}), Typed(kInt8, {-3, 1})},
       {Of(kInt8, {2, 2}, {-1, 1, 3, 3})}},
      {"DequantizeLinear(a, b, c)",
       {Typed(kUint8, {0, 255}), Float(0.5), byte(128)},
       {Floats({-64, 63.5})}},
      {"DequantizeLinear<block_size = 2>(a, b)",
       {Of(kInt16, {1, 3}, {1, 2, -3}), Floats({1, 2}, {0.5, 4})},
       {Floats({1, 3}, {0.5, 1, -12})}},
      {"DynamicQuantizeLinear(a)",
       {Floats({-10, 7, 500})},
       {Typed(kUint8, {0, 9, 255}), Float(2), byte(5)}},
      {"Pack<bits = 5, axis = 0>(a)",
       {Of(kUint8, {3, 1}, {1, 2, 3})},
       {Of(kUint8, {2, 1}, {65, 12})}},
      {"Unpack<radix = 3, group_size = 5>(a, b)",
       {Typed(kUint32, {102 + (7 << 8)}), Int(7)},
       {Typed(kUint8, {0, 1, 2, 0, 1, 1, 2})}},
      {"MatMulInteger(a, b, c, d)",
       {left, right, Typed(kUint8, {1, 0}), Typed(kInt8, {0, 1})},
       {Of(kInt32, {2, 2}, {2, 2, -32632, 8})}},
      {"QLinearMatMul(a, b, c, d, e, f, g, h)",
       {left, Float(0.5), byte(0), right, Floats({1, 4}), Typed(kInt8, {0, 0}), Float(2),
        byte(100)},
       {Of(kUint8, {2, 2}, {69, 107, 0, 255})}},
      {"ConvInteger<pads = [1, 0]>(a, b, c)",
       {line, filters, byte(1)},
       {Of(kInt32, {1, 2, 3}, {0, -2, -252, 0, 6, 766})}},
      {"QLinearConv(a, b, c, d, e, f, g, h, i)",
       {line, Float(1), byte(1), filters, Floats({1, 0.25}), Typed(kInt8, {0, 0}), Float(2),
        byte(10), Typed(kInt32, {4, 2})},
       {Of(kUint8, {1, 2, 2}, {11, 0, 11, 106})}},
  };
}

}  // namespace

std::vector<OperatorRow> SamplingRows() {
  std::vector<OperatorRow> rows;
  for (const auto part : {ResizeRows, GridRows, DetectionRows, SignalRows, QuantizationRows}) {
    std::ranges::move(part(), std::back_inserter(rows));
  }
  return rows;
}

}  // namespace gradwire
