// Each operator of the builder: its value against a reference, and its Jacobian against finite
// differences.
#include <cmath>
#include <functional>

#include "tests/client/support.h"

namespace gradwire::client {
namespace {

// The inputs a and b, both [2, 3], away from every kink.
constexpr double kA[] = {0.5, -1, 2, 1.5, 3, -0.25};
constexpr double kB[] = {1, 2, 0.5, 4, 0.25, 3};

struct Row {
  const char* text;
  std::function<Value(GraphBuilder&, const Value&, const Value&)> build;
  Shape shape;
  Doubles expected;
};

Doubles Each(const std::function<double(double, double)>& function) {
  Doubles results(std::size(kA));
  for (size_t i = 0; i < results.size(); ++i) results[i] = function(kA[i], kB[i]);
  return results;
}

// [[0, 2, 0], [5, 0, -1]], out of order and with the 5 in two parts.
Tensor SparseMatrix() {
  return Tensor::Sparse({2, 3}, Tensor::Of<int64_t>({4, 2}, {1, 2, 1, 0, 0, 1, 1, 0}),
                        Tensor::Vector<double>({-1, 4, 2, 1}));
}

#define ROW(expression, ...)                                                      \
  Row {                                                                           \
    #expression,                                                                  \
        []([[maybe_unused]] GraphBuilder& graph, [[maybe_unused]] const Value& a, \
           [[maybe_unused]] const Value& b) { return expression; },               \
        __VA_ARGS__                                                               \
  }
#define EACH(expression, reference) \
  ROW(expression, {2, 3},           \
      Each([]([[maybe_unused]] double a, [[maybe_unused]] double b) { return reference; }))
#define SAME(expression) EACH(expression, expression)
#define TEST_OF(condition) EACH(Select(condition, a* b, 7), (condition) ? a* b : 7)

std::vector<Row> ElementWiseRows() {
  return {
      SAME(a + b),
      SAME(a - b),
      SAME(a * b),
      SAME(a / b),
      SAME(-a),
      SAME((a + 2) * (0.5 - b) / 3U + 4.0F / b),
      SAME([&] {
        auto x = a;
        x += b;
        x *= a;
        x -= 1;
        return x /= b;
      }()),
      EACH(Div(Mul(Add(a, b), Sub(1, a)), Neg(b)), (a + b) * (1 - a) / -b),
      EACH(Add({a, b, a}), a + b + a),
      EACH(Pow(b, a), std::pow(b, a)),
      EACH(Pow(a, 3) + Pow(2, b), a * a * a + std::exp2(b)),
      EACH(Min(a, b) + Min(a, 1), std::min(a, b) + std::min(a, 1.0)),
      EACH(Max(a, b) + Max(1, a), std::max(a, b) + std::max(a, 1.0)),
      EACH(Exp(a), std::exp(a)),
      EACH(Log(b), std::log(b)),
      EACH(Log1p(b), std::log1p(b)),
      EACH(Sin(a), std::sin(a)),
      EACH(Cos(a), std::cos(a)),
      EACH(Tanh(a), std::tanh(a)),
      EACH(Sigmoid(a), 1 / (1 + std::exp(-a))),
      EACH(Reciprocal(a), 1 / a),
      EACH(Sqrt(b), std::sqrt(b)),
      EACH(Abs(a), std::abs(a)),
      EACH(Sign(a), std::copysign(1, a)),
      EACH(Relu(a), std::max(a, 0.0)),
      EACH(Identity(a), a),
      EACH(Cast(a > 0, DType::kFloat64) * b, a > 0 ? b : 0),
      EACH(GeneralRelu(a), std::max(a, 0.0)),
      EACH(GeneralRelu(a, b, 0.4, 2), std::min((a > 0 ? a : b * a) - 0.4, 2.0)),
      EACH(Swish(a), a / (1 + std::exp(-a))),
      EACH(Swish(a, b), a / (1 + std::exp(-a * b))),
      TEST_OF(a < b),
      TEST_OF(a <= 1),
      TEST_OF(1 > a),
      TEST_OF(a >= b),
      TEST_OF(a > 0 && !(b > 2)),
      TEST_OF(a < 0 || b < 0.4),
      EACH(Select(Sign(a) == 1, a, b), a > 0 ? a : b),
      EACH(Select(1 != Sign(a), a, b), a > 0 ? b : a),
      EACH(Select(Sign(a) <= -1, a, b), a > 0 ? b : a),
      EACH(Select(Sign(a) >= 1, a, b), a > 0 ? a : b),
      EACH(ZerosLike(a), 0),
      EACH(OnesLike(a), 1),
      EACH(FillLike(a, 2.5), 2.5),
      EACH(FillLike(a, Sum(b)), 10.75),
      EACH(Scale(3, a), 3 * a),
      EACH(Scale(Sum(b), a), 10.75 * a),
      EACH(Gradient(Sin(a * b), a), b * std::cos(a * b)),
      EACH(Gradient(Gradient(Sin(a * b), a), b), std::cos(a * b) - a * b * std::sin(a * b)),
      EACH(Add(Gradients(a * a * b, {a, b})), 2 * a * b + a * a),
  };
}

std::vector<Row> OtherRows() {
  const Doubles all(std::begin(kA), std::end(kA));
  const double top = std::exp(0.5) + std::exp(-1) + std::exp(2);
  const double bottom = std::exp(1.5) + std::exp(3) + std::exp(-0.25);
  Doubles softmax = Each([](double a, double /*b*/) { return std::exp(a); });
  for (int i = 0; i < 6; ++i) softmax[i] /= i < 3 ? top : bottom;
  return {
      ROW(Cast(ShapeOf(a), DType::kFloat64), {2}, {2, 3}),
      ROW(Flatten(a), {6}, all),
      ROW(Reshape(a, {3, -1}), {3, 2}, all),
      ROW(Reshape(Flatten(a), ShapeOf(b)), {2, 3}, all),
      ROW(AsScalar(SumToShape(a, {1, 1})), {}, {5.75}),
      ROW(Index(a, -1), {3}, {1.5, 3, -0.25}),
      ROW(Index(a, graph.Constant(Tensor::Vector<int64_t>({2, 2})), 1), {2, 2},
          {2, 2, -0.25, -0.25}),
      ROW(Slice(a, 0, 3, 1, 2), {2, 2}, {0.5, 2, 1.5, -0.25}),
      ROW(Concat({Index(a, 0), Index(b, 1)}), {6}, {0.5, -1, 2, 4, 0.25, 3}),
      ROW(TileToShape(Index(a, 0), {2, 3}), {2, 3}, {0.5, -1, 2, 0.5, -1, 2}),
      ROW(Tile(Index(a, 0), {2}), {6}, {0.5, -1, 2, 0.5, -1, 2}),
      ROW(SumToShape(a, {3}), {3}, {2, 2, 1.75}),
      ROW(SumToShape(a, {}), {}, {5.75}),
      ROW(MaxToShape(a, {2, 1}), {2, 1}, {2, 3}),
      ROW(ArgMaxMask(a, {1, 3}), {2, 3}, {0, 0, 1, 1, 1, 0}),
      ROW(ArgMaxMask(Sign(a), {2, 1}), {2, 3}, {0.5, 0, 0.5, 0.5, 0.5, 0}),
      ROW(SoftmaxToShape(a, {2, 1}), {2, 3}, softmax),
      ROW(SoftmaxToShape(a + 1000, {2, 1}), {2, 3}, softmax),
      ROW(Sum(a), {}, {5.75}),
      ROW(SquaredNorm(a), {}, {16.5625}),
      ROW(Dot(a, b), {}, {5.5}),
      ROW(Inner(a, b), {2}, {-0.5, 6}),
      ROW(Transpose(a), {3, 2}, {0.5, 1.5, -1, 3, 2, -0.25}),
      ROW(Transpose(Reshape(a, {1, 2, 3}), {0, 2, 1}), {1, 3, 2}, {0.5, 1.5, -1, 3, 2, -0.25}),
      ROW(MatMul(a, Transpose(b)), {2, 2}, {-0.5, 7.75, 7.375, 6}),
      ROW(MatMul(a, b, {.transpose_b = true}), {2, 2}, {-0.5, 7.75, 7.375, 6}),
      ROW(MatMul(Transpose(a), Transpose(b), {.transpose_a = true}), {2, 2},
          {-0.5, 7.75, 7.375, 6}),
      ROW(MatMul(Transpose(a), b, {true, true}), {2, 2}, {-0.5, 7.75, 7.375, 6}),
      ROW(MatMul(graph.Constant(SparseMatrix()), Transpose(b)), {2, 2}, {4, 0.5, 4.5, 17}),
      ROW(MatMul(b, graph.Constant(SparseMatrix()), {.transpose_b = true}), {2, 2},
          {4, 4.5, 0.5, 17}),
  };
}

void Check(const Row& row) {
  GraphBuilder graph;
  const Value a = graph.Input("a", DType::kFloat64, {"rows", 3});
  const Value b = graph.Input("b", DType::kFloat64, {"rows", 3});
  graph.Output("y", row.build(graph, a, b), Dimensions(row.shape.size()));
  const std::string name = Put(graph);

  const Client client = TestClient();
  const Tensors inputs = {{"a", Tensor::Of<double>({2, 3}, kA)},
                          {"b", Tensor::Of<double>({2, 3}, kB)}};
  const GradientResult jacobian =
      Ok(client.Gradient(name, inputs, {.kind = GradientKind::kJacobian, .wrt = {"a", "b"}}));
  ExpectTensor(jacobian.value, row.shape, row.expected);

  constexpr double kStep = 0x1p-20;
  for (const auto& input : inputs) {
    const auto moved = [&](int element, double step) {
      Doubles elements = input.second.ToDoubles();
      elements[element] += step;
      Tensors nearby = inputs;
      nearby[input.first] = Tensor::Of<double>({2, 3}, elements);
      return Ok(client.Evaluate(name, nearby)).tensors.at("y").ToDoubles();
    };
    Doubles slopes(row.expected.size() * 6);
    for (int j = 0; j < 6; ++j) {
      const Doubles above = moved(j, kStep);
      const Doubles below = moved(j, -kStep);
      for (size_t i = 0; i < row.expected.size(); ++i) {
        slopes[i * 6 + j] = (above.at(i) - below.at(i)) / (2 * kStep);
      }
    }
    Shape shape = row.shape;
    shape.insert(shape.end(), {2, 3});
    ExpectTensor(jacobian.gradients.at(input.first), shape, slopes, 1e-7);
  }
}

TEST(Operators, MatchTheirReferencesAndFiniteDifferences) {
  for (const std::vector<Row>& rows : {ElementWiseRows(), OtherRows()}) {
    for (const Row& row : rows) {
      SCOPED_TRACE(row.text);
      EXPECT_NO_THROW(Check(row));
    }
  }
}

TEST(Operators, StopGradientKeepsTheValueAndDropsTheSlope) {
  GraphBuilder graph;
  const Value x = graph.Input("x", DType::kFloat64, {});
  graph.Output("y", x * StopGradient(x), {});
  const GradientResult result =
      Ok(TestClient().Gradient(Put(graph), {{"x", Tensor::Scalar(3.0)}}, {.wrt = {"x"}}));
  ExpectTensor(result.value, {}, {9});
  ExpectTensor(result.gradients.at("x"), {}, {3});
}

TEST(Operators, ASparseInputHasAGradientForEachStoredElement) {
  GraphBuilder graph;
  const Value s = graph.SparseInput("s", DType::kFloat64, {2, 3});
  graph.Output("y", MatMul(s, graph.Input("x", DType::kFloat64, {3, 1})), {2, 1});
  const Tensors inputs = {{"s", SparseMatrix()}, {"x", Tensor::Of<double>({3, 1}, {1, 10, 100})}};
  const GradientResult result = Ok(TestClient().Gradient(Put(graph), inputs, {.wrt = {"s", "x"}}));
  ExpectTensor(result.value, {2, 1}, {20, -95});
  ExpectTensor(result.gradients.at("s"), {4}, {100, 1, 10, 1});
  ExpectTensor(result.gradients.at("x"), {3, 1}, {5, 2, -1});
}

TEST(Operators, ANumberTakesTheDTypeBesideIt) {
  for (const DType dtype : {DType::kFloat16, DType::kFloat32, DType::kInt32, DType::kUint64}) {
    GraphBuilder graph;
    graph.Output("y", 20 - graph.Input("x", dtype, {}) * 2.0, {});
    const Tensors inputs = {{"x", Ok(Tensor::FromDoubles(dtype, {}, {3}))}};
    const Tensor y = Ok(TestClient().Evaluate(Put(graph), inputs)).tensors.at("y");
    EXPECT_EQ(y.dtype(), dtype);
    ExpectTensor(y, {}, {14});
  }
}

TEST(Operators, AnIntegerPastWhatADoubleHoldsStaysExact) {
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  GraphBuilder graph;
  graph.Output("y", graph.Input("x", DType::kInt64, {}) + kLarge, {});
  const Tensor y =
      Ok(TestClient().Evaluate(Put(graph), {{"x", Tensor::Scalar<int64_t>(2)}})).tensors.at("y");
  EXPECT_EQ(Ok(y.As<int64_t>())[0], kLarge + 2);
}

}  // namespace
}  // namespace gradwire::client
