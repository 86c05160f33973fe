#include <cmath>
#include <numbers>

#include "tests/engine/onnx/rows/general.h"

namespace gradwire {

std::vector<OperatorRow> ElementwiseRows() {
  using enum DType;
  const Numbers inside = {-0.75, -0.25, 0, 0.5};
  const Literal halves = Floats({-1.5, -0.25, 0.5, 2.5, 3});
  const Numbers flat(5, 0);
  const Literal bits = Typed(kInt8, {12, -1, -128});
  const Literal mask = Typed(kInt8, {10, 5, -1});
  const Literal yes = {kBool, {}, {1}};
  const double gelu = (1 + std::erf(1 / std::numbers::sqrt2)) / 2;

  // clang-format off
  return {
    Formula("Asin(a)", [](double x) { return std::asin(x); }, inside),
    Formula("Acos(a)", [](double x) { return std::acos(x); }, inside),
    Formula("Atan(a)", [](double x) { return std::atan(x); }),
    Formula("Asinh(a)", [](double x) { return std::asinh(x); }, {-4, -0.25, 0, 2}),
    Formula("Acosh(a)", [](double x) { return std::acosh(x); }, {1.5, 2, 9}),
    Formula("Atanh(a)", [](double x) { return std::atanh(x); }, inside),
    Formula("Expm1(a)", [](double x) { return std::expm1(x); }),
    Formula("Log1p(a)", [](double x) { return std::log1p(x); }, {-0.5, 0, 9}),
    {"Floor(a)", {halves}, {Floats({-2, -1, 0, 2, 3})}, 21, flat},
    {"Ceil(a)", {halves}, {Floats({-1, 0, 1, 3, 3})}, 21, flat},
    {"Round(a)", {halves}, {Floats({-2, 0, 0, 2, 3})}, 21, flat},
    {"Mod<fmod = 1>(a, b)", {Floats({7, -7, 7}), Floats({2.5, 2.5, -2.5})}, {Floats({2, -2, 2})}},
    {"Mod(a, b)", {Floats({7, -7, 7}), Floats({2.5, 2.5, -2.5})}, {Floats({2, 0.5, -0.5})}},
    {"Mod(a, b)", {Ints({7, -7, 7, -6}), Ints({3, 3, -3, 3})}, {Ints({1, 2, -2, 0})}},
    {"Pow(a, b)", {Ints({2, -1, -1, 3, 0}), Ints({40, 101, -3, -1, 0})}, {Ints({0x1p40, -1, -1, 0, 1})}},

    Formula("ThresholdedRelu(a)", [](double x) { return x > 1 ? x : 0; }),
    Formula("Shrink<bias = 0.5, lambd = 1.0>(a)", [](double x) { return x < -1 ? x + 0.5 : x > 1 ? x - 0.5 : 0; }),
    {"Shrink<bias = 1.0, lambd = 1.5>(a)", {Ints({-3, 1, 2})}, {Ints({-2, 0, 1})}},
    {"GeGLU(a, b)", {Floats({0, 1}), Floats({5, 2})}, {Floats({0, 2 * gelu})}},
    {"SwiGLU<alpha = 2.0>(a, b)", {Floats({0, 1}), Floats({5, 3})}, {Floats({0, 3 / (1 + std::exp(-2))})}},

    {"BitwiseAnd(a, b)", {bits, mask}, {Typed(kInt8, {8, 5, -128})}},
    {"BitwiseOr(a, b)", {bits, mask}, {Typed(kInt8, {14, -1, -1})}},
    {"BitwiseXor(a, b)", {bits, mask}, {Typed(kInt8, {6, -6, 127})}},
    {"BitwiseNot(a)", {bits}, {Typed(kInt8, {-13, 0, 127})}},
    {R"(BitShift<direction = "LEFT">(a, b))", {bits, Typed(kInt8, {1, 7, 8})}, {Typed(kInt8, {24, -128, 0})}},
    {R"(BitShift<direction = "RIGHT">(a, b))", {bits, Typed(kInt8, {2, 9, 6})}, {Typed(kInt8, {3, -1, -2})}},
    {"BitCast<to = 6>(a)", {Typed(kFloat32, {1, -2})}, {Typed(kInt32, {0x3f800000, -0x40000000})}},
    {"BitCast<to = 4>(a)", {Typed(kFloat16, {1})}, {Typed(kUint16, {0x3c00})}},
    {"BitCast<to = 10>(a)", {Typed(kInt16, {0x3c00})}, {Typed(kFloat16, {1})}},

    // Draws that leave nothing to chance. random_test.cc has the others.
    {"Bernoulli(a)", {Floats({0, 1})}, {Floats({0, 1})}, 21, {0, 0}},
    {"Dropout(a, b, c)", {Floats({1, 2}), {kFloat32, {}, {0}}, yes}, {Floats({1, 2}), Bools({1, 1})}},
    {"Multinomial<sample_size = 2>(a)", {Floats({2, 3}, {-999, 0, -999, -999, -999, 0})}, {{kInt32, {2, 2}, {1, 1, 2, 2}}}},
    {"RandomNormal<shape = [2], mean = 3.0, scale = 0.0>()", {}, {Typed(kFloat32, {3, 3})}},
    {"RandomUniform<shape = [2], low = 3.0, high = 3.0>()", {}, {Typed(kFloat32, {3, 3})}},
    {"RandomNormalLike<mean = 3.0, scale = 0.0>(a)", {Floats({1, 2})}, {Floats({3, 3})}},
    {"RandomUniformLike<low = 3.0, high = 3.0>(a)", {Floats({1, 2})}, {Floats({3, 3})}},
  };
  // clang-format on
}

}  // namespace gradwire
