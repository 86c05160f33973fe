#include <cmath>

#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {
namespace {

// One image of one channel, along one axis.
Literal Line(const Numbers& elements) { return Floats({1, 1, std::ssize(elements)}, elements); }

}  // namespace

std::vector<OperatorRow> WindowRows() {
  const Literal four = Line({1, 2, 3, 4});
  const Literal pair = Line({1, 10});
  const Literal square = Floats({1, 1, 2, 3}, {1, 6, 2, 4, 3, 5});
  const Literal two_lines = Floats({1, 2, 2}, {3, -4, 1, 0.5});
  // Its channels have means 2 and 1, and variances 1 and 4.
  const Literal batch = Floats({2, 2, 1}, {1, -1, 3, 3});
  const Literal scale = Floats({2, 3});
  const Literal bias = Floats({0.5, 1});
  const Literal mean = Floats({1, -1});
  const Literal variance = Floats({4, 16});
  const Literal normalized = Floats({2, 2, 1}, {-1.5, -2, 2.5, 4});

  // clang-format off
  return {
    {"Conv(a, b, c)", {four, pair, Floats({0.5})}, {Line({21.5, 32.5, 43.5})}},
    {"Conv<pads = [1, 2], strides = [2], dilations = [2]>(a, b)", {four, pair}, {Line({20, 42, 4})}},
    {"Conv<auto_pad = \"SAME_UPPER\">(a, b)", {four, pair}, {Line({21, 32, 43, 4})}},
    {"Conv<auto_pad = \"SAME_LOWER\", kernel_shape = [2]>(a, b)", {four, pair}, {Line({10, 21, 32, 43})}, 9},
    {"Conv<group = 2>(a, b)", {two_lines, Counting({2, 1, 2})}, {Floats({1, 2, 1}, {-5, 5})}},
    {"Conv(a, b)", {Counting({1, 2, 1, 2}), Counting({2, 2, 1, 1})}, {Floats({1, 2, 1, 2}, {7, 10, 15, 22})}},
    {"Conv(a, b)", {Counting({1, 1, 2, 1, 2}), Counting({1, 1, 2, 1, 1})}, {Floats({1, 1, 1, 1, 2}, {7, 10})}},
    {"Conv(a, b)", {Floats({0, 1, 4}, {}), pair}, {Floats({0, 1, 3}, {})}},

    {"CausalConvWithState<activation = \"silu\">(a, b)", {Line({0.5, 0}), Line({1, 2})},
     {Line({1 / (1 + std::exp(-1)), 0.5 / (1 + std::exp(-0.5))}), Line({0})}, 26},
    {"CausalConvWithState(a, b, c, d)", {Line({1, 2}), pair, Floats({0.5}), Line({3})},
     {Line({13.5, 21.5}), Line({2})}, 26},

    {"ConvTranspose(a, b, c)", {Line({1, 2}), pair, Floats({0.5})}, {Line({1.5, 12.5, 20.5})}},
    {"ConvTranspose<strides = [3], pads = [1, 0], output_padding = [1]>(a, b)", {Line({1, 2}), pair},
     {Line({10, 0, 2, 20, 0})}},
    {"ConvTranspose<dilations = [2], output_shape = [3]>(a, b)", {Line({1, 2}), pair}, {Line({2, 10, 20})}},
    {"ConvTranspose<auto_pad = \"SAME_UPPER\">(a, b)", {Line({1, 2}), pair}, {Line({1, 12})}},
    {"ConvTranspose<group = 2>(a, b)", {Counting({1, 2, 1}), Counting({2, 2, 1})},
     {Floats({1, 4, 1}, {1, 2, 6, 8})}},

    {"MaxPool<kernel_shape = [2, 2]>(a)", {square}, {Floats({1, 1, 1, 2}, {6, 6}), Ints({1, 1, 1, 2}, {1, 1})}},
    {"MaxPool<kernel_shape = [2, 1], storage_order = 1>(a)", {square},
     {Floats({1, 1, 1, 3}, {4, 6, 5}), Ints({1, 1, 1, 3}, {1, 2, 5})}},
    {"MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(a)", {four}, {Line({3, 4})}},
    {"MaxPool<kernel_shape = [1], strides = [2], ceil_mode = 1>(a)", {four}, {Line({1, 3})}},
    {"MaxPool<kernel_shape = [2], dilations = [2], pads = [1, 1]>(a)", {Line({-1, -2, -3})}, {Line({-2, -1, -2})}},
    {"MaxPool<kernel_shape = [2]>(a)", {Line({5, 5, 5, 1})}, {Line({5, 5, 5})}, 21, {1, 1, 1, 0}},
    {"MaxPool<kernel_shape = [2]>(a)", {{DType::kInt8, {1, 1, 3}, {-128, -7, 127}}},
     {{DType::kInt8, {1, 1, 2}, {-7, 127}}}},
    {"MaxUnpool<kernel_shape = [2], strides = [2]>(a, b)", {pair, Ints({1, 1, 2}, {1, 2})}, {Line({0, 1, 10, 0})}},
    {"MaxUnpool<kernel_shape = [2]>(a, b, c)", {pair, Ints({1, 1, 2}, {1, 1}), Ints({1, 1, 4})},
     {Line({0, 10, 0, 0})}},

    {"AveragePool<kernel_shape = [2, 2]>(a)", {square}, {Floats({1, 1, 1, 2}, {3.5, 4})}},
    {"AveragePool<kernel_shape = [2], pads = [1, 0]>(a)", {two_lines}, {Floats({1, 2, 2}, {3, -0.5, 1, 0.75})}},
    {"AveragePool<kernel_shape = [2], strides = [2], pads = [1, 0], ceil_mode = 1, count_include_pad = 1>(a)",
     {four}, {Line({0.5, 2.5, 4})}},
    {"AveragePool<kernel_shape = [2], dilations = [2]>(a)", {four}, {Line({2, 3})}},
    {"LpPool<kernel_shape = [2]>(a)", {Line({3, -4, 0})}, {Line({5, 4})}},
    {"LpPool<kernel_shape = [2], p = 3, pads = [0, 1]>(a)", {Line({1, -2})}, {Line({std::cbrt(9), 2})}},

    {"GlobalAveragePool(a)", {two_lines}, {Floats({1, 2, 1}, {-0.5, 0.75})}},
    {"GlobalMaxPool(a)", {square}, {Floats({1, 1, 1, 1}, {6})}},
    {"GlobalMaxPool(a)", {Floats({1, 2, 2}, {3, 3, 1, 2})}, {Floats({1, 2, 1}, {3, 2})}, 21, {1, 0, 0, 1}},
    {"GlobalLpPool<p = 1>(a)", {two_lines}, {Floats({1, 2, 1}, {7, 1.5})}},

    {"BatchNormalization<epsilon = 0.0>(a, b, c, d, e)", {batch, scale, bias, mean, variance},
     {Floats({2, 2, 1}, {0.5, 1, 2.5, 4})}},
    {"BatchNormalization<epsilon = 5.0>(a, b, c, d, e)",
     {Floats({1, 4}), Floats({2}), Floats({1}), Floats({1}), Floats({4})}, {Floats({1, 3})}},
    {"BatchNormalization<epsilon = 0.0, momentum = 0.75, training_mode = 1>(a, b, c, d, e)",
     {batch, scale, bias, mean, variance}, {normalized, Floats({1.25, -0.5}), Floats({3.25, 13})}},
    {"BatchNormalization<epsilon = 0.0, momentum = 0.5>(a, b, c, d, e)", {batch, scale, bias, mean, variance},
     {normalized, Floats({1.5, 0}), Floats({2.5, 10}), Floats({2, 1}), Floats({1, 4})}, 9},
    // Its variance is 14, and epsilon makes the deviation 4.
    {"BatchNormalization<epsilon = 2.0, training_mode = 1>(a, b, c, d, e)",
     {Line({-3, 0, 6}), Floats({2}), Floats({1}), Floats({0}), Floats({1})}, {Line({-1, 0.5, 3.5})}},
  };
  // clang-format on
}

}  // namespace gradwire
