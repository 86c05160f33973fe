#include "engine/runtime/tape.h"

#include <cmath>

#include "engine/runtime/run_route.h"
#include "engine/runtime/runtime.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

// With n the number of positive elements of x: y = sum(exp(x)[:n]) * sum(x^3). The data decides a
// shape, and both factors cross the cut.
constexpr const char* kTwoSegments = R"(
  g (double[3] x) => (double y) {
    zero = Constant <value = double {0}> ()
    start = Constant <value = int64[1] {0}> ()
    positive = Greater(x, zero)
    counted = Cast <to = 7> (positive)
    n = ReduceSum(counted)
    grown = Exp(x)
    square = Mul(x, x)
    cube = Mul(square, x)
    cubes = ReduceSum <keepdims = 0> (cube)
    head = Slice(grown, start, n)
    heads = ReduceSum <keepdims = 0> (head)
    y = Mul(heads, cubes)
  })";

// Row i of the Hessian is the gradient of element i of the gradient: a tape under a tape.
absl::StatusOr<Vars> HessianRows(Level& level, const Graph& graph, const Route& route,
                                 VarSpan arguments) {
  Tape outer(&level);
  const Var outer_x = outer.Watch(arguments[0]);
  Tape inner(&outer);
  const Var inner_x = inner.Watch(outer_x);
  GW_ASSIGN_OR_RETURN(const Vars results, RunRoute(inner, graph, route, {inner_x}));
  const Var& y = results[0];
  const Var gradient = Must(inner.Backward({y}, {Must(outer.Fill(y.type(), 1))}, {inner_x}))[0];
  Vars rows;
  for (const Var& direction : arguments.subspan(1)) {
    rows.push_back(Must(outer.Backward({gradient}, {direction}, {outer_x}, Tape::After::kKeep))[0]);
  }
  return rows;
}

Numbers ClosedFormRow(const Numbers& x, int n, int i) {
  double heads = 0;
  double cubes = 0;
  const auto grown = [&](int j) { return j < n ? std::exp(x[j]) : 0; };
  for (int j = 0; j < 3; ++j) {
    heads += grown(j);
    cubes += std::pow(x[j], 3);
  }
  Numbers row(3);
  for (int j = 0; j < 3; ++j) row[j] = 3 * (grown(i) * x[j] * x[j] + grown(j) * x[i] * x[i]);
  row[i] += grown(i) * cubes + 6 * x[i] * heads;
  return row;
}

TEST(TapeTest, GivesAHessianAcrossTwoSegments) {
  const Model model = ModelOf(kTwoSegments);
  const Route route = FindRoute(*model.graph, {model.graph->Find("y")});
  ASSERT_EQ(route.segments.size(), 2);
  const std::unique_ptr<Runtime> runtime = Must(Runtime::Create({}));
  const auto plan = Must(
      runtime->Prepare({.body =
                            [&](Level& level, VarSpan arguments) {
                              return HessianRows(level, *model.graph, route, arguments);
                            },
                        .argument_types = std::vector<TensorType>(4, {DType::kFloat64, {3}})}));
  const Tensors directions = {F64({3}, {1, 0, 0}), F64({3}, {0, 1, 0}), F64({3}, {0, 0, 1})};
  const auto check = [&](const Numbers& x, int positives) {
    const Tensor point = F64({3}, x);
    Tensors rows(3);
    Must(plan->Run({&point, directions.data(), &directions[1], &directions[2]},
                   absl::MakeSpan(rows), {}));
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(Close(rows[i], ClosedFormRow(x, positives, i), 1e-14));
  };
  check({0.5, -1.5, 2}, 2);
  check({-1, 0.25, -2}, 1);
  check({-1, -2, -3}, 0);
  const int64_t built = runtime->cache().stats().misses;
  check({1, 2, -3}, 2);
  EXPECT_EQ(runtime->cache().stats().misses, built);
}

TEST(RouteTest, ShapeArithmeticMakesNoCut) {
  const Model model = ModelOf(R"(
    g (float[N, 2, 3] x) => (float[N, 6] y) {
      rest = Constant <value = int64[1] {-1}> ()
      grown = Exp(x)
      rows = Shape <end = 1> (grown)
      shape = Concat <axis = 0> (rows, rest)
      y = Reshape(grown, shape)
    })");
  const Route route = FindRoute(*model.graph, {model.graph->Find("y")});
  ASSERT_EQ(route.segments.size(), 1);
  EXPECT_TRUE(route.segments[0].known.empty());
}

}  // namespace
}  // namespace gradwire
