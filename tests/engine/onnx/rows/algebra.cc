#include <cmath>

#include "tests/engine/onnx/rows/general.h"

namespace gradwire {

std::vector<OperatorRow> AlgebraRows() {
  using enum DType;
  using std::exp, std::log;
  const Literal five = Floats({2, 0, -1, 3, 0.5});
  const Literal first_axis = Ints({}, {0});
  const Literal square = Counting({2, 2});
  const Literal one = Floats({1});
  const auto einsum = [](const std::string& equation, const std::string& inputs) {
    return "Einsum<equation = \"" + equation + "\">(" + inputs + ")";
  };
  const std::string training = "ai.onnx.preview.training.";

  // clang-format off
  return {
    {"ReduceLogSum(a)", {Floats({1, 2})}, {Floats({log(3)})}},
    {"ReduceL2(a)", {Ints({3, 4, 1})}, {Ints({5})}},
    {"CumSum(a, b)", {five, first_axis}, {Floats({2, 2, 1, 4, 4.5})}},
    {"CumSum<exclusive = 1, reverse = 1>(a, b)", {five, first_axis}, {Floats({2.5, 2.5, 3.5, 0.5, 0})}},
    {"CumSum(a, b)", {Ints({2, 3}, {1, 2, 3, 4, 5, 6}), Ints({}, {-2})}, {Ints({2, 3}, {1, 2, 3, 5, 7, 9})}},
    {"CumProd(a, b)", {five, first_axis}, {Floats({2, 0, 0, 0, 0})}},
    {"CumProd<exclusive = 1, reverse = 1>(a, b)", {five, first_axis}, {Floats({0, -1.5, 1.5, 0.5, 1})}},
    {"LogCumSumExp(a)", {Floats({2, 2, 3})}, {Floats({2, log(2 * exp(2)), log(2 * exp(2) + exp(3))})}},

    {"MatMul(a, b)", {Ints({1, 2}, {0x1p31 + 1, -3}), Ints({2}, {0x1p20 + 1, 5})}, {Ints({0x1p51 + 0x1p31 + 0x1p20 - 14})}},
    {"MatMul(a, b)", {Typed(kInt32, {65536, -3}), Typed(kInt32, {65536, 5})}, {{kInt32, {}, {-15}}}},
    {"Gemm<alpha = 2.0, transB = 1>(a, b, c)", {Ints({1, 2}, {1, 2}), Ints({1, 2}, {3, -4}), Ints({1})}, {Ints({1, 1}, {-9})}},
    {"GroupedMatMul(a, b, c, d)", {Counting({2, 1}), Counting({3, 1, 1}), Ints({2, 2}, {2, 0, 2, 2}), Floats({3, 1}, {0.5, 0, -1})}, {Floats({2, 2, 1}, {2, 1.5, 5, 5})}},
    {"Det(a)", {Floats({2, 1, 1}, {3, -4})}, {Floats({3, -4})}},
    {"Det(a)", {square}, {Float(-2)}},
    {"Det(a)", {Floats({3, 3}, {0, 2, 1, 1, 0.5, -4, 3, 1, 0})}, {Float(-24.5)}},
    {"Det(a)", {Floats({3, 3}, {1, 2, 4, 2, 4, 8, 0.5, 1, 2})}, {Float(0)}},
    {"Det(a)", {Floats({4, 4}, {0, 1, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4})}, {Float(0)}, 21, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -8, 0, 0, 0, 0, 0}},

    {einsum("ij,jk->ki", "a, b"), {square, Floats({2, 2}, {0, 1, -1, 2})}, {Floats({2, 2}, {-2, -4, 5, 11})}},
    {einsum("ji", "a"), {square}, {Floats({2, 2}, {1, 3, 2, 4})}},
    {einsum("ii", "a"), {square}, {Float(5)}},
    {einsum("...ii -> ...i", "a"), {Counting({2, 2, 2})}, {Floats({2, 2}, {1, 4, 5, 8})}},
    {einsum("i,j", "a, b"), {Floats({1, 2}), Floats({3, 4})}, {Floats({2, 2}, {3, 4, 6, 8})}},
    {einsum("...i,...i->...", "a, b"), {square, Floats({1, 1, 2}, {1, -2})}, {Floats({1, 2}, {-3, -5})}},
    {einsum("bi,bj,ij->b", "a, b, c"), {Ints({1, 2}, {1, 2}), Ints({1, 2}, {3, 4}), Ints({2, 2}, {1, 0, 1, 1})}, {Ints({17})}},
    {einsum("ij,jk", "a, b"), {Floats({1, 0}, {}), Floats({0, 2}, {})}, {Floats({1, 2}, {0, 0})}},

    {training + "Adagrad<decay_factor = 0.5, epsilon = 1.0>(a, b, c, d, e)", {Float(1), Ints({}, {2}), one, Floats({3}), Floats({16})}, {Floats({0.75}), Floats({25})}},
    {training + "Adam<alpha = 0.5, beta = 0.75, epsilon = 0.0>(a, b, c, d, e, f)", {Float(0.5), Ints({}, {1}), one, Floats({4}), Floats({2}), Floats({16})}, {Floats({0.625}), Floats({3}), Floats({16})}},
    {training + R"(Momentum<alpha = 0.5, beta = 2.0, mode = "nesterov", norm_coefficient = 1.0>(a, b, c, d, e))", {Float(0.5), Ints({}, {1}), one, one, Floats({4})}, {Floats({-1.5}), Floats({6})}},
  };
  // clang-format on
}

}  // namespace gradwire
