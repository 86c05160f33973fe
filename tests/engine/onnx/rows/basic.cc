#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/engine/onnx/rows/general.h"

namespace gradwire {
namespace {

using enum DType;
using std::erf, std::exp, std::log, std::sqrt, std::tanh, std::numbers::ln2;

double Elu(double x, double alpha) { return x > 0 ? x : alpha * std::expm1(x); }
double GeluTanh(double x) {
  return x * (1 + tanh(sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

}  // namespace

std::vector<OperatorRow> BasicRows() {
  const Numbers positive = {0.25, 1, 9};
  const Literal matrix = Floats({2, 3}, {1, -2, 3, -4, 5, 0.5});
  const Literal left = Floats({1, 2, 3});
  const Literal right = Floats({3, 2, 1});
  const Literal p = Bools({0, 0, 1, 1});
  const Literal q = Bools({0, 1, 0, 1});
  const Literal extremes = Floats({-HUGE_VAL, 65504, std::nan(""), HUGE_VAL});
  const Literal ties = Floats({2, 3}, {7, 1, 7, 2, 9, 2});
  // Rows of probabilities [1/4, 3/4] and [1/2, 1/2].
  const Literal logits = Floats({2, 2}, {0, log(3), 1, 1});
  const Literal scores = Floats({3, 2}, {-1, -2, -3, -4, -5, -6});

  // clang-format off
  return {
    // Arithmetic.
    {"Add(a, b)", {matrix, left}, {Floats({2, 3}, {2, 0, 6, -3, 7, 3.5})}},
    {"Sub(a, b)", {Floats({2, 1}, {1, 2}), left}, {Floats({2, 3}, {0, -1, -2, 1, 0, -1})}},
    {"Mul(a, b)", {left, Float(-2)}, {Floats({-2, -4, -6})}},
    {"Div(a, b)", {left, right}, {Floats({1.0 / 3, 1, 3})}},
    {"Div(a, b)", {Ints({7, -7}), Ints({2, 2})}, {Ints({3, -3})}},
    Formula("Neg(a)", [](double x) { return -x; }),
    Formula("Abs(a)", [](double x) { return std::abs(x); }),
    {"Abs(a)", {Floats({0})}, {Floats({0})}, 21, {0}},
    {"Sign(a)", {Floats({-3, 2})}, {Floats({-1, 1})}},
    Formula("Sqrt(a)", [](double x) { return sqrt(x); }, positive),
    Formula("Reciprocal(a)", [](double x) { return 1 / x; }),
    Formula("Exp(a)", [](double x) { return exp(x); }),
    Formula("Log(a)", [](double x) { return log(x); }, positive),
    Formula("Erf(a)", [](double x) { return erf(x); }),
    Formula("ai.gradwire.Log1p(a)", [](double x) { return std::log1p(x); }, {-0.5, 0, 9}),
    Formula("Sin(a)", [](double x) { return std::sin(x); }),
    Formula("Cos(a)", [](double x) { return std::cos(x); }),
    Formula("Tan(a)", [](double x) { return std::tan(x); }, {-4, -0.25, 0, 1, 2}),
    Formula("Sinh(a)", [](double x) { return std::sinh(x); }, {-4, -1, -0.25, 0, 0.75, 2}),
    Formula("Cosh(a)", [](double x) { return std::cosh(x); }, {-4, -1, -0.25, 0, 0.75, 2}),
    {"Pow(a, b)", {Floats({4, 2}), Floats({1.5, -2})}, {Floats({8, 0.25})}},
    {"Pow(a, b)", {Floats({-2, 3}), Ints({3, 2})}, {Floats({-8, 9})}},
    {"Pow(a, b)", {Typed(kInt32, {3, -7, 2}), Ints({19, 11, -1})}, {Typed(kInt32, {1162261467, -1977326743, 0})}},
    {"Pow(a, b)", {Typed(kInt32, {9, 10}), Float(0.5)}, {Typed(kInt32, {3, 3})}},
    {"Min(a, b, c)", {left, Float(2.5), Floats({4, 0, 4})}, {Floats({1, 0, 2.5})}},
    {"Max(a, b)", {left, Float(1.5)}, {Floats({1.5, 2, 3})}},
    {"Max(a, b)", {left, right}, {Floats({3, 2, 3})}, 21, {0, 0.5, 1}},
    {"Sum(a)", {left}, {left}},
    {"Sum(a, b, c)", {left, right, Float(1)}, {Floats({5, 5, 5})}},
    {"Mean(a, b, c)", {left, right, Float(2)}, {Floats({2, 2, 2})}},
    {"Clip(a, b, c)", {left, Float(1.5), Float(2.5)}, {Floats({1.5, 2, 2.5})}},
    {"Clip(a, , b)", {left, Float(2.5)}, {Floats({1, 2, 2.5})}},
    {"Clip(a, b, c)", {left, Float(2.5), Float(1.5)}, {Floats({1.5, 1.5, 1.5})}},
    {"Clip(a, b, c)", {Floats({0, 1, 3, 4}), Float(1), Float(3)}, {Floats({1, 1, 3, 3})}, 21, {0, 1, 1, 0}},
    {"Clip<min = 1.5, max = 2.5>(a)", {left}, {Floats({1.5, 2, 2.5})}, 10},

    // Logic.
    {"Equal(a, b)", {left, right}, {Bools({0, 1, 0})}},
    {"Less(a, b)", {left, right}, {Bools({1, 0, 0})}},
    {"Greater(a, b)", {left, right}, {Bools({0, 0, 1})}},
    {"LessOrEqual(a, b)", {left, right}, {Bools({1, 1, 0})}},
    {"GreaterOrEqual(a, b)", {left, right}, {Bools({0, 1, 1})}},
    {"IsNaN(a)", {extremes}, {Bools({0, 0, 1, 0})}},
    {"IsInf(a)", {extremes}, {Bools({1, 0, 0, 1})}},
    {"IsInf<detect_negative = 0>(a)", {extremes}, {Bools({0, 0, 0, 1})}},
    {"IsInf<detect_positive = 0>(a)", {extremes}, {Bools({1, 0, 0, 0})}},
    {"IsInf<detect_negative = 0, detect_positive = 0>(a)", {extremes}, {Bools({0, 0, 0, 0})}},
    {"Not(a)", {p}, {Bools({1, 1, 0, 0})}},
    {"And(a, b)", {p, q}, {Bools({0, 0, 0, 1})}},
    {"Or(a, b)", {p, q}, {Bools({0, 1, 1, 1})}},
    {"Xor(a, b)", {p, q}, {Bools({0, 1, 1, 0})}},
    {"Where(a, b, c)", {Bools({1, 0, 1}), left, Float(9)}, {Floats({1, 9, 3})}},

    // Values.
    {"Cast<to = 6>(a)", {Floats({-1.75, 2.5})}, {Typed(kInt32, {-1, 2})}},
    {"Cast<to = 9>(a)", {Floats({0, -0.5})}, {Bools({0, 1})}},
    {"Cast<to = 11, saturate = 0>(a)", {left}, {Typed(kFloat64, {1, 2, 3})}},
    {"CastLike(a, b)", {Ints({1, 2, 3}), Float(0)}, {left}},
    {"Identity(a)", {left}, {left}},
    {"Constant<value = int8[2] {-128, 127}>()", {}, {Typed(kInt8, {-128, 127})}},
    {"Constant<value = double[2] {0.1, -1e-300}>()", {}, {Typed(kFloat64, {0.1, -1e-300})}},
    {"Constant<value_int = -3>()", {}, {Ints({}, {-3})}},
    {"Constant<value_ints = [1, -2]>()", {}, {Ints({1, -2})}},
    {"Constant<value_float = -0.5>()", {}, {{kFloat32, {}, {-0.5}}}},
    {"Constant<value_floats = [1.0, 2e3]>()", {}, {Typed(kFloat32, {1, 2000})}},
    {"ConstantOfShape(a)", {Ints({2})}, {Typed(kFloat32, {0, 0})}},
    {"ConstantOfShape<value = int64[1] {7}>(a)", {Ints({1, 2})}, {Ints({1, 2}, {7, 7})}},
    {"EyeLike(a)", {matrix}, {Floats({2, 3}, {1, 0, 0, 0, 1, 0})}},
    {"EyeLike<k = -1, dtype = 7>(a)", {matrix}, {Ints({2, 3}, {0, 0, 0, 1, 0, 0})}},
    {"Range(a, b, c)", {Float(1), Float(2.25), Float(0.5)}, {Floats({1, 1.5, 2})}},
    {"Range(a, b, c)", {{kFloat32, {}, {0}}, {kFloat32, {}, {0.3}}, {kFloat32, {}, {0.1}}}, {Typed(kFloat32, {0, 0.1, 0.2})}},
    {"Range(a, b, c)", {Ints({}, {10}), Ints({}, {3}), Ints({}, {-3})}, {Ints({10, 7, 4})}},
    {"Range(a, b, c)", {Ints({}, {3}), Ints({}, {2}), Ints({}, {5})}, {Ints({})}},
    {"Range(a, b, c)", {Ints({}, {-0x1p63}), Ints({}, {0x1p62}), Ints({}, {0x1p62})}, {Ints({-0x1p63, -0x1p62, 0})}},
    {"ai.gradwire.StopGradient(a)", {left}, {left}, 21, {0, 0, 0}},
    {"ai.gradwire.StopGradient(a)", {p}, {p}},

    // Shapes.
    {"Shape(a)", {matrix}, {Ints({2, 3})}},
    {"Shape<start = -2, end = 9>(a)", {Counting({1, 2, 3})}, {Ints({2, 3})}},
    {"Shape<start = 2, end = 1>(a)", {Counting({1, 2, 3})}, {Ints({})}},
    {"Size(a)", {matrix}, {Ints({}, {6})}},
    {"Reshape(a, b)", {Counting({2, 3, 2}), Ints({0, -1})}, {Counting({2, 6})}},
    {"Reshape<allowzero = 1>(a, b)", {Counting({3, 0}), Ints({0, 3})}, {Counting({0, 3})}},
    {"Flatten(a)", {Counting({2, 3, 2})}, {Counting({2, 6})}},
    {"Flatten<axis = -1>(a)", {Counting({2, 3, 2})}, {Counting({6, 2})}},
    {"Flatten<axis = 2>(a)", {Counting({2, 3})}, {Counting({6, 1})}},
    {"Squeeze(a)", {Counting({1, 2, 1})}, {Counting({2})}},
    {"Squeeze(a, b)", {Counting({1, 2, 1}), Ints({-1})}, {Counting({1, 2})}},
    {"Squeeze<axes = [0]>(a)", {Counting({1, 2, 1})}, {Counting({2, 1})}, 12},
    {"Unsqueeze(a, b)", {Counting({2, 3}), Ints({-1, 1})}, {Counting({2, 1, 3, 1})}},
    {"Unsqueeze<axes = [0]>(a)", {Counting({2})}, {Counting({1, 2})}, 12},
    {"Transpose(a)", {Counting({2, 3})}, {Floats({3, 2}, {1, 4, 2, 5, 3, 6})}},
    {"Transpose<perm = [1, 2, 0]>(a)", {Counting({2, 1, 3})}, {Floats({1, 3, 2}, {1, 4, 2, 5, 3, 6})}},
    {"Expand(a, b)", {Counting({2, 1}), Ints({1, 1, 2})}, {Floats({1, 2, 2}, {1, 1, 2, 2})}},
    {"Tile(a, b)", {Counting({2, 2}), Ints({2, 2})}, {Floats({4, 4}, {1, 2, 1, 2, 3, 4, 3, 4, 1, 2, 1, 2, 3, 4, 3, 4})}},
    {"Tile(a, b)", {Counting({2, 1}), Ints({0, 3})}, {Counting({0, 3})}},

    // Indexing.
    {"Concat<axis = -1>(a, b)", {Counting({2, 1}), Counting({2, 2})}, {Floats({2, 3}, {1, 1, 2, 2, 3, 4})}},
    {"Split<axis = 1>(a, b)", {matrix, Ints({2, 0, 1})}, {Floats({2, 2}, {1, -2, -4, 5}), Counting({2, 0}), Floats({2, 1}, {3, 0.5})}},
    {"Split<num_outputs = 2>(a)", {left}, {Floats({1, 2}), Floats({3})}},
    {"Split(a)", {Counting({4})}, {Floats({1, 2}), Floats({3, 4})}, 17},
    {"Split<split = [1, 2]>(a)", {left}, {Floats({1}), Floats({2, 3})}, 12},
    {"Slice(a, b, c)", {matrix, Ints({1, -2}), Ints({9, 9e18})}, {Floats({1, 2}, {5, 0.5})}},
    {"Slice(a, b, c, d, e)", {matrix, Ints({9}), Ints({-9e18}), Ints({-1}), Ints({-2})}, {Floats({2, 2}, {3, 1, 0.5, -4})}},
    {"Slice(a, b, c, , d)", {left, Ints({-1}), Ints({-9}), Ints({-0x1p63})}, {Floats({3})}},
    {"Slice(a, b, c)", {left, Ints({2}), Ints({1})}, {Counting({0})}},
    {"Slice<starts = [1], ends = [-1], axes = [1]>(a)", {matrix}, {Floats({2, 1}, {-2, 5})}, 9},
    {"Gather(a, b)", {left, Ints({2, 2}, {0, 0, -1, 1})}, {Floats({2, 2}, {1, 1, 3, 2})}},
    {"Gather<axis = 1>(a, b)", {matrix, {kInt32, {}, {1}}}, {Floats({-2, 5})}},
    {"GatherElements(a, b)", {matrix, Ints({3, 2}, {1, 0, -1, 1, 0, 0})}, {Floats({3, 2}, {-4, -2, -4, 5, 1, -2})}},
    {"GatherElements<axis = -1>(a, b)", {matrix, {kInt32, {2, 1}, {2, 0}}}, {Floats({2, 1}, {3, -4})}},
    {"GatherElements<axis = 1>(a, b)", {Counting({2, 2, 2}), Ints({2, 1, 2}, {1, 0, 0, 1})}, {Floats({2, 1, 2}, {3, 2, 5, 8})}},
    {"Trilu(a)", {matrix}, {Floats({2, 3}, {1, -2, 3, 0, 5, 0.5})}},
    {"Trilu<upper = 0>(a, b)", {Counting({2, 2, 2}), Ints({}, {-1})}, {Floats({2, 2, 2}, {0, 0, 3, 0, 0, 0, 7, 0})}},
    {"Trilu(a, b)", {{kBool, {2, 2}, {1, 1, 1, 1}}, Ints({}, {1})}, {{kBool, {2, 2}, {0, 1, 0, 0}}}},

    // Layers.
    {"MatMul(a, b)", {Counting({2, 1, 2}), Counting({2, 2})}, {Floats({2, 1, 2}, {7, 10, 15, 22})}},
    {"MatMul(a, b)", {Floats({1, -1}), Counting({2, 2, 1})}, {Floats({2, 1}, {-1, -1})}},
    {"MatMul(a, b)", {matrix, left}, {Floats({6, 7.5})}},
    {"MatMul(a, b)", {left, right}, {Float(10)}},
    {"Gemm(a, b)", {Counting({1, 2}), Counting({2, 2})}, {Floats({1, 2}, {7, 10})}},
    {"Gemm<transB = 1>(a, b, c)", {Counting({1, 3}), matrix, Floats({1, 2})}, {Floats({1, 2}, {7, 9.5})}},
    {"Gemm<transA = 1, alpha = 0.5, beta = -2.0>(a, b, c)", {Counting({2, 1}), Counting({2, 2}), Float(1)}, {Floats({1, 2}, {1.5, 3})}},
    {"Dropout(a, b, c)", {left, Float(0.5), {kBool, {}, {0}}}, {left, Bools({1, 1, 1})}},
    {"Dropout<ratio = 0.5>(a)", {left}, {left, Floats({1, 1, 1})}, 9},

    // Activations.
    Formula("Relu(a)", [](double x) { return std::max(x, 0.0); }),
    {"Relu(a)", {Floats({0})}, {Floats({0})}, 21, {0}},
    {"Relu(a)", {Ints({-1, 2})}, {Ints({0, 2})}},
    Formula("LeakyRelu(a)", [](double x) { return x > 0 ? x : 0.01F * x; }),
    Formula("LeakyRelu<alpha = -0.5>(a)", [](double x) { return x > 0 ? x : -x / 2; }),
    {"PRelu(a, b)", {matrix, Floats({0.5, 0.25, 2})}, {Floats({2, 3}, {1, -0.5, 3, -2, 5, 0.5})}},
    {"PRelu(a, b)", {Ints({-1, 2}), Ints({3})}, {Ints({-3, 2})}},
    Formula("Sigmoid(a)", Logistic),
    Formula("Tanh(a)", [](double x) { return tanh(x); }),
    Formula("Gelu(a)", [](double x) { return x * (1 + erf(x / std::numbers::sqrt2)) / 2; }),
    Formula(R"(Gelu<approximate = "tanh">(a))", GeluTanh),
    {"Gelu(a)", {Floats({0})}, {Floats({0})}, 9},
    Formula("Softplus(a)", [](double x) { return std::log1p(exp(x)); }),
    Formula("Elu<alpha = 2.0>(a)", [](double x) { return Elu(x, 2); }),
    {"Elu<alpha = 2.0>(a)", {Floats({0, 1000})}, {Floats({0, 1000})}, 21, {2, 1}},
    Formula("Selu(a)", [](double x) { return 1.05070099F * Elu(x, 1.67326324F); }),
    Formula("Celu<alpha = 2.0>(a)", [](double x) { return x > 0 ? x : Elu(x / 2, 2); }),
    Formula("HardSigmoid(a)", [](double x) { return std::clamp(0.2F * x + 0.5, 0.0, 1.0); }),
    {"HardSigmoid<alpha = 0.25>(a)", {Floats({-2, 2})}, {Floats({0, 1})}, 21, {0, 0}},
    Formula("HardSwish(a)", [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }),
    Formula("Mish(a)", [](double x) { return x * tanh(std::log1p(exp(x))); }),
    Formula("Softsign(a)", [](double x) { return x / (1 + std::abs(x)); }),
    Formula("Swish(a)", [](double x) { return x * Logistic(x); }),
    {"Swish<alpha = 2.0>(a)", {Floats({1})}, {Floats({Logistic(2)})}, 9},
    {"ai.gradwire.Swish(a, b)", {Floats({-1, 2}), Float(1.5)}, {Floats({-Logistic(-1.5), 2 * Logistic(3)})}},
    Formula("ai.gradwire.GeneralRelu(a)", [](double x) { return std::max(x, 0.0); }),
    {"ai.gradwire.GeneralRelu(a, , , b)", {Floats({-2, 1, 7}), Float(6)}, {Floats({0, 1, 6})}},
    {"ai.gradwire.GeneralRelu(a, b, c, d)", {Floats({-2, 1, 7}), Float(0.1), Float(0.4), Float(6)}, {Floats({-0.6, 0.6, 6})}},
    {"ai.gradwire.GeneralRelu(a, b, c, d)", {Floats({0}), Float(0.1), Float(0.4), Float(6)}, {Floats({-0.4})}, 21, {0.1}},
    {"Softmax(a)", {logits}, {Floats({2, 2}, {0.25, 0.75, 0.5, 0.5})}},
    {"Softmax<axis = 1>(a)", {Floats({1, 2, 2}, {0, 1, log(3), 1})}, {Floats({1, 2, 2}, {0.25, 0.5, 0.75, 0.5})}, 13},
    {"Softmax(a)", {Floats({1, 2, 2}, {0, 0, 0, log(5)})}, {Floats({1, 2, 2}, {0.125, 0.125, 0.125, 0.625})}, 12},
    {"LogSoftmax(a)", {logits}, {Floats({2, 2}, {log(0.25), log(0.75), log(0.5), log(0.5)})}},
    {"LogSoftmax<axis = 0>(a)", {Floats({2, 1}, {0, log(3)})}, {Floats({2, 1}, {log(0.25), log(0.75)})}, 11},
    {"Hardmax<axis = 0>(a)", {matrix}, {Floats({2, 3}, {1, 0, 1, 0, 1, 0})}},
    {"Hardmax(a)", {ties}, {Floats({2, 3}, {1, 0, 0, 0, 1, 0})}, 21, {0, 0, 0, 0, 0, 0}},
    {"Hardmax(a)", {Counting({1, 2, 2})}, {Floats({1, 2, 2}, {0, 0, 0, 1})}, 12},

    // Reductions.
    {"ReduceSum(a)", {matrix}, {Floats({1, 1}, {3.5})}},
    {"ReduceSum<keepdims = 0>(a, b)", {Counting({2, 2, 2}), Ints({-1, 0})}, {Floats({14, 22})}, 13},
    {"ReduceSum<axes = [0]>(a)", {matrix}, {Floats({1, 3}, {-3, 3, 3.5})}, 12},
    {"ReduceSum(a, b)", {matrix, Ints({})}, {Floats({1, 1}, {3.5})}},
    {"ReduceSum<noop_with_empty_axes = 1>(a)", {matrix}, {matrix}},
    {"ReduceSum(a, b)", {Counting({2, 0}), Ints({1})}, {Floats({2, 1}, {0, 0})}},
    {"ReduceMean(a, b)", {matrix, Ints({1})}, {Floats({2, 1}, {2.0 / 3, 0.5})}, 18},
    {"ReduceMean<axes = [0], keepdims = 0>(a)", {matrix}, {Floats({-1.5, 1.5, 1.75})}, 17},
    {"ReduceMean(a)", {Typed(kInt32, {2e9, 2e9, 2e9 + 2})}, {Typed(kInt32, {2e9})}},
    {"ReduceMax(a, b)", {matrix, Ints({1})}, {Floats({2, 1}, {3, 5})}},
    {"ReduceMax(a, b)", {ties, Ints({1})}, {Floats({2, 1}, {7, 9})}, 21, {0.5, 0, 0.5, 0, 1, 0}},
    {"ReduceMax(a)", {p}, {Bools({1})}},
    {"ReduceMin<keepdims = 0>(a)", {matrix}, {Float(-4)}},
    {"ReduceMin(a)", {Bools({})}, {Bools({1})}},
    {"ReduceProd(a)", {Floats({0, 2, 3})}, {Floats({0})}},
    {"ReduceProd(a)", {Floats({0, 2, 3})}, {Floats({0})}, 21, {6, 0, 0}},
    {"ReduceProd(a)", {Floats({0, 2, 0, 3, 0, 1, -1})}, {Floats({0})}},
    {"ReduceProd<keepdims = 0>(a)", {matrix}, {Float(60)}},
    {"ReduceProd<axes = [-1]>(a)", {matrix}, {Floats({2, 1}, {-6, -10})}, 17},
    {"ReduceProd(a, b)", {Counting({2, 0}), Ints({1})}, {Floats({2, 1}, {1, 1})}},
    {"ReduceProd(a)", {Ints({2, -3, 4, 5})}, {Ints({-120})}},
    {"ai.gradwire.SumToShape(a, b)", {Counting({2, 2, 2}), Ints({2, 1})}, {Floats({2, 1}, {14, 22})}},
    {"ai.gradwire.SumToShape(a, b)", {matrix, Ints({})}, {Float(3.5)}},
    {"ai.gradwire.MaxToShape(a, b)", {matrix, Ints({3})}, {Floats({1, 5, 3})}},
    {"ai.gradwire.MaxToShape(a, b)", {ties, Ints({2, 1})}, {Floats({2, 1}, {7, 9})}, 21, {0.5, 0, 0.5, 0, 1, 0}},
    {"ReduceSumSquare(a)", {left}, {Floats({14})}},
    {"ReduceSumSquare<noop_with_empty_axes = 1>(a)", {left}, {Floats({1, 4, 9})}},
    {"ReduceL1(a)", {matrix}, {Floats({1, 1}, {15.5})}},
    {"ReduceL2(a)", {Floats({300, -400})}, {Floats({500})}},
    {"ReduceL2(a)", {Floats({0, 0})}, {Floats({0})}, 21, {0, 0}},
    {"ReduceLogSumExp(a, b)", {logits, Ints({1})}, {Floats({2, 1}, {log(4), 1 + ln2})}},
    {"ReduceLogSumExp(a)", {Floats({1000, 999})}, {Floats({1000 + std::log1p(exp(-1))})}},
    {"ArgMax(a)", {ties}, {Ints({1, 3}, {0, 1, 0})}},
    {"ArgMax<axis = -1, keepdims = 0>(a)", {ties}, {Ints({0, 1})}},
    {"ArgMax<axis = 1, select_last_index = 1>(a)", {ties}, {Ints({2, 1}, {2, 1})}},
    {"ArgMin<axis = 1>(a)", {ties}, {Ints({2, 1}, {1, 0})}},
    {"ArgMin<axis = 1, select_last_index = 1>(a)", {ties}, {Ints({2, 1}, {1, 2})}},
    {"ArgMin(a)", {Typed(kUint8, {5, 0, 255})}, {Ints({1})}},
    {"ArgMin(a)", {Ints({5, -0x1p63, -7})}, {Ints({1})}},

    // Losses.
    {"SoftmaxCrossEntropyLoss(a, b)", {logits, Ints({0, 1})},
     {Float(log(8) / 2), Floats({2, 2}, {log(0.25), log(0.75), log(0.5), log(0.5)})}},
    {R"(SoftmaxCrossEntropyLoss<reduction = "sum">(a, b, c))", {logits, Typed(kInt32, {0, 1}), Floats({2, 3})}, {Float(7 * ln2)}},
    {"SoftmaxCrossEntropyLoss<ignore_index = -100>(a, b)", {logits, Ints({0, -100})}, {Float(log(4))}},
    {R"(SoftmaxCrossEntropyLoss<reduction = "none">(a, b))", {Floats({1, 2, 2}, {0, 1, log(3), 1}), Ints({1, 2}, {0, 1})},
     {Floats({1, 2}, {log(4), ln2})}},
    {"NegativeLogLikelihoodLoss(a, b)", {scores, Ints({1, 0, 1})}, {Float(11.0 / 3)}},
    {"NegativeLogLikelihoodLoss(a, b, c)", {scores, Ints({1, 0, 1}), Floats({2, 3})}, {Float(30.0 / 8)}},
    {"NegativeLogLikelihoodLoss<ignore_index = 0>(a, b, c)", {scores, Ints({1, 0, 1}), Floats({2, 3})}, {Float(4)}},
    {R"(NegativeLogLikelihoodLoss<reduction = "none", ignore_index = 9>(a, b))", {Counting({1, 2, 3}), Ints({1, 3}, {1, 9, 0})},
     {Floats({1, 3}, {-4, 0, -3})}},
    {"NegativeLogLikelihoodLoss(a, b)", {Floats({1, 1}, {-2}), Ints({0})}, {Float(2)}},
  };
  // clang-format on
}

}  // namespace gradwire
