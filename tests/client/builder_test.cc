// Control flow, names, where errors point, and misuse of the builder.
#include <fstream>
#include <functional>
#include <iterator>

#include "tests/client/support.h"

namespace gradwire::client {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

// A function of one float64 scalar, on the server.
class Curve {
 public:
  explicit Curve(const std::function<Value(const Value&)>& function) {
    GraphBuilder graph;
    graph.Output("y", function(graph.Input("x", DType::kFloat64, {})), {});
    name_ = Put(graph);
  }

  void Expect(double x, double value, double slope, double curvature) const {
    SCOPED_TRACE(x);
    const Tensors inputs = {{"x", Tensor::Scalar(x)}};
    const GradientResult first = Ok(TestClient().Gradient(name_, inputs, {.wrt = {"x"}}));
    ExpectTensor(first.value, {}, {value});
    ExpectTensor(first.gradients.at("x"), {}, {slope});
    const GradientOptions twice = {.kind = GradientKind::kDerivative, .wrt = {"x", "x"}};
    ExpectTensor(Ok(TestClient().Gradient(name_, inputs, twice)).tensor, {}, {curvature});
  }

 private:
  std::string name_;
};

TEST(IfCond, RunsOnlyTheBranchTaken) {
  const Curve curve([](const Value& x) {
    // For x >= 1, the index in the first branch is out of range.
    return IfCond(
        x < 1, [&] { return Index(Flatten(x * x), Cast(x, DType::kInt64)); },
        [&] { return x * x * x; });
  });
  curve.Expect(0.5, 0.25, 1, 2);
  curve.Expect(2, 8, 12, 12);
}

TEST(IfCond, GivesSeveralResultsWhichMayRepeatOrComeFromOutside) {
  const Curve curve([](const Value& x) {
    const Values pair =
        IfCond(x > 0, [&] { return Values{x, x}; }, [&] { return Values{x * x, -x}; });
    return pair[0] * pair[1];
  });
  curve.Expect(3, 9, 6, 2);
  curve.Expect(-2, 8, -12, 12);
}

TEST(WhileLoop, MakesAsManyTripsAsTheDataNeeds) {
  const Curve curve([](const Value& x) {
    return WhileLoop([](const Value& p) { return p < 50; }, [&](const Value& p) { return p * x; },
                     x);
  });
  curve.Expect(3, 81, 108, 108);
  curve.Expect(8, 64, 16, 2);
  curve.Expect(60, 60, 1, 0);
}

TEST(WhileLoop, CarriesSeveralValuesWhoseShapesMayChange) {
  const Curve curve([](const Value& x) {
    const Values powers = WhileLoop(
        [](const Values& s) { return Index(ShapeOf(s[0]), 0) < 3; },
        [&](const Values& s) { return Values{Concat({s[0], Flatten(s[1] * x)}), s[1] * x}; },
        {Flatten(x), x});
    return Sum(powers[0]);
  });
  curve.Expect(2, 14, 17, 14);
}

TEST(LoopWithConditions, CountsFromTheStartToTheMaximum) {
  const auto add_term = [](const Value& x) {
    return [x](const Value& i, const Value& sum) { return sum + Cast(i, DType::kFloat64) * x * x; };
  };
  const Curve curve([&](const Value& x) {
    return LoopWithConditions(2, Cast(x, DType::kInt64), nullptr, add_term(x), ZerosLike(x));
  });
  curve.Expect(5, 9 * 25, 9 * 10, 9 * 2);
  curve.Expect(1, 0, 0, 0);
}

TEST(LoopWithConditions, StopsAtTheConditionAndNeverTestsItAtTheMaximum) {
  const Curve curve([](const Value& x) {
    const Value terms = Concat({Flatten(x), Flatten(x * x), Flatten(x * x * x)});
    return LoopWithConditions(
        1, 3, [&](const Value& i, const Values&) { return Index(terms, i) < 10; },
        [&](const Value& i, const Values& s) { return Values{s[0] + Index(terms, i)}; }, {x})[0];
  });
  curve.Expect(2, 14, 17, 14);
  curve.Expect(3, 12, 7, 2);
  curve.Expect(4, 4, 1, 0);
}

TEST(Invoke, DifferentiatesArgumentsAndCaptures) {
  const Curve curve([](const Value& x) {
    const Value square = x * x;
    const Values results =
        Invoke([&](const Values& in) { return Values{in[0] * square, in[1]}; }, {x, square});
    return results[0] + results[1];
  });
  curve.Expect(2, 12, 16, 14);
}

TEST(Invoke, ABackwardLambdaReplacesTheDerivative) {
  const Curve curve([](const Value& x) {
    const Value scale = x + 1;
    const Value gain = x + 3;
    return Invoke([&](const Value& v) { return Sign(v) * scale; }, x,
                  [&](const Value& v, const Value& dy) { return dy * v * v * StopGradient(gain); });
  });
  curve.Expect(2, 3, 4 * 5, 4 * 5);
}

TEST(Invoke, CapturesASparseConstantBesideABackwardLambda) {
  GraphBuilder graph;
  const Value s = graph.Constant(
      Tensor::Sparse({1, 2}, Tensor::Of<int64_t>({1, 2}, {0, 1}), Tensor::Vector<double>({3})));
  const auto forward = [&](const Value& v) { return MatMul(s, v); };
  const auto backward = [&](const Value&, const Value& dy) {
    return -MatMul(s, dy, {.transpose_a = true});
  };
  graph.Output("y", Invoke(forward, graph.Input("x", DType::kFloat64, {2, 1}), backward), {1, 1});
  const GradientResult result = Ok(TestClient().Gradient(
      Put(graph), {{"x", Tensor::Of<double>({2, 1}, {1, 2})}}, {.wrt = {"x"}}));
  ExpectTensor(result.value, {1, 1}, {6});
  ExpectTensor(result.gradients.at("x"), {2, 1}, {0, -3});
}

TEST(ControlFlow, NestsAndCapturesAcrossEveryLevel) {
  const Curve curve([](const Value& x) {
    const auto times_x = [&](const Value& p) {
      return Invoke([&](const Value& q) { return q * x; }, p);
    };
    const auto trip = [&](const Value& i, const Value& p) {
      return IfCond(i != 1, [&] { return times_x(p); }, [&] { return p; });
    };
    return Invoke([&](const Value& p) { return LoopWithConditions(0, 4, nullptr, trip, p); }, x);
  });
  curve.Expect(3, 81, 108, 108);
}

TEST(Gradient, GoesThroughALoopAndWorksInsideOne) {
  Curve([](const Value& x) {
    const auto times_x = [&](const Value&, const Value& p) { return p * x; };
    return Gradient(LoopWithConditions(0, 3, nullptr, times_x, OnesLike(x)), x);
  }).Expect(2, 12, 12, 6);

  // Two steps of gradient descent on x * w^2 from w = 1 give (1 - 2x)^2.
  Curve([](const Value& x) {
    const auto descend = [&](const Value&, const Value& w) { return w - Gradient(x * w * w, w); };
    return LoopWithConditions(0, 2, nullptr, descend, OnesLike(x));
  }).Expect(2, 9, 12, 8);
}

TEST(Names, ReachInnerTensorsEvenWhenGivenAfterUse) {
  GraphBuilder graph;
  const Value x = graph.Input("x", DType::kFloat64, {});
  const Value h = x + 1;
  const Value y = graph.Output("y", h * h, {});
  graph.Name("h", h);
  graph.Output("y_again", y, {});
  graph.Output("x_again", x, {});
  const std::string name = Put(graph);
  const Tensors inputs = {{"x", Tensor::Scalar(2.0)}};
  const Tensors outputs = Ok(TestClient().Evaluate(name, inputs)).tensors;
  ExpectTensor(outputs.at("y_again"), {}, {9});
  ExpectTensor(outputs.at("x_again"), {}, {2});
  const GradientResult result = Ok(TestClient().Gradient(name, inputs, {.of = "y", .wrt = {"h"}}));
  ExpectTensor(result.gradients.at("h"), {}, {6});
}

// A mistake with a vector of 2 and one of 3, and the line that its error must name.
struct Mistake {
  std::string line;
  std::function<Value(GraphBuilder&, const Value&, const Value&)> make;
};

#define MISTAKE(...)                                                                  \
  Mistake {                                                                           \
    Line(), []([[maybe_unused]] GraphBuilder& graph, [[maybe_unused]] const Value& a, \
               [[maybe_unused]] const Value& b) { return __VA_ARGS__; }               \
  }

absl::StatusOr<std::string> BuildWith(const Mistake& mistake) {
  GraphBuilder graph;
  const Value a = graph.Input("a", DType::kFloat64, {"m"});
  const Value b = graph.Input("b", DType::kFloat64, {"n"});
  graph.Output("y", Flatten(mistake.make(graph, a, b)), {"k"});
  return graph.Build();
}

Value Twice(const Value& x) { return x + x; }

TEST(ServerErrors, PointAtTheBuildersLine) {
  const Mistake mistakes[] = {
      MISTAKE(a + b),
      MISTAKE(a < b),
      MISTAKE(MatMul(a, b)),
      MISTAKE(Index(a, 5)),
      MISTAKE(SoftmaxToShape(a, {5})),
      MISTAKE(Invoke([&](const Value& x) { return x * b; }, a)),
      {Line(3),
       [](GraphBuilder&, const Value& a, const Value& b) {
         Value sum = Twice(a);
         sum += b;
         return sum;
       }},
      {Line(4),
       [](GraphBuilder&, const Value& a, const Value& b) {
         const auto body = [&](const Value&, const Value& x) {
           const Value y = Twice(x);
           return 2 * y / b;
         };
         return LoopWithConditions(0, 2, nullptr, body, a);
       }},
  };
  const Client client = TestClient();
  const Tensors inputs = {{"a", Tensor::Vector<double>({1, 2})},
                          {"b", Tensor::Vector<double>({1, 2, 3})}};
  for (const Mistake& mistake : mistakes) {
    absl::Status status = client.Put("mistake", Ok(BuildWith(mistake))).status();
    if (status.ok()) status = client.Evaluate("mistake", inputs).status();
    ExpectError(status, kInvalid, mistake.line);
  }
}

Value Foreign() { return GraphBuilder().Input("z", DType::kFloat64, {}); }

Value Leaked(const Value& x) {
  Value inner;
  Invoke([&](const Value& v) { return inner = Exp(v); }, x);
  return inner;
}

TEST(Misuse, IsAnErrorOfBuildThatNamesTheLine) {
  const auto yes = [](const Value& x) { return Sum(x) > 0; };
  const auto all_yes = [&](const Values& s) { return yes(s.at(1)); };
  const auto same = [](const Value& x) { return x; };
  const auto second = [](const Value&, const Value& x) { return x; };
  const auto to_int = [](const Value& x) { return Cast(x, DType::kInt32); };
  const auto just = [](const auto& result) { return [result] { return result; }; };
  const auto first = [](const Values& s, const auto&...) { return Values{s[0]}; };
  const Tensor one = Tensor::Vector<double>({1});
  const Tensor outside = Tensor::Sparse({2}, Tensor::Of<int64_t>({1, 1}, {2}), one);

#define EXPECT_MISUSE(text, ...)                                                                 \
  {                                                                                              \
    const auto make = [&]([[maybe_unused]] GraphBuilder& graph, [[maybe_unused]] const Value& a, \
                          [[maybe_unused]] const Value& b) { return __VA_ARGS__; };              \
    const absl::Status status = BuildWith({"", make}).status();                                  \
    ExpectError(status, kInvalid, text);                                                         \
    ExpectError(status, kInvalid, Line() + ": ");                                                \
  }
  EXPECT_MISUSE("two different builders", a + Foreign());
  EXPECT_MISUSE("two different builders", Foreign() + a);
  EXPECT_MISUSE("outside the lambda", Exp(Leaked(a)));
  EXPECT_MISUSE("before anything is assigned", a * Value());
  EXPECT_MISUSE("expected a value", Select(a > b, 1, 2));
  EXPECT_MISUSE("expected a value", Add({}));
  EXPECT_MISUSE("int32 cannot hold 0.5", to_int(a) * 0.5);
  EXPECT_MISUSE("got (float64, float64)", IfCond(yes(a), just(Values{a}), just(Values{a, b}))[1]);
  EXPECT_MISUSE("to be (float64), got (int32)", IfCond(yes(a), just(a), just(to_int(a))));
  EXPECT_MISUSE("the condition to be (bool)", IfCond(a, just(a), just(b)));
  EXPECT_MISUSE("the condition to be (bool)", WhileLoop(same, same, a));
  EXPECT_MISUSE("the body's results", WhileLoop(yes, to_int, a));
  EXPECT_MISUSE("the body's results", WhileLoop(all_yes, first, {a, b})[1]);
  EXPECT_MISUSE("got null", WhileLoop(yes, nullptr, a));
  EXPECT_MISUSE("the maximum", LoopWithConditions(0, a, nullptr, second, a));
  EXPECT_MISUSE("backward lambda's results", Invoke(first, {a, b}, first)[0]);
  EXPECT_MISUSE("lambda's own values", Invoke([&](const Value& x) { return Gradient(x, b); }, a));
  EXPECT_MISUSE("inside a lambda", Invoke([&](const Value& x) { return graph.Name("n", x); }, a));
  EXPECT_MISUSE("different values", Gradients(a, {b, b})[0]);
  EXPECT_MISUSE("'a' is taken", graph.Name("a", a + b));
  EXPECT_MISUSE("already named 'a'", graph.Name("c", a));
  EXPECT_MISUSE("may not be empty", graph.Weight("", one));
  EXPECT_MISUSE("floating-point", graph.Weight("w", Tensor::Scalar(1)));
  EXPECT_MISUSE("size -3", graph.Input("c", DType::kFloat32, {-3}));
  EXPECT_MISUSE("expected 2 elements", graph.Constant(Tensor::Of<double>({2}, {1})));
  EXPECT_MISUSE("coordinate 2 is outside", graph.Constant(outside));

  ExpectError(GraphBuilder().Build().status(), kInvalid, "no Output");
}

TEST(Newton, AgreesWithTheClosedForms) {
  EXPECT_EQ(RunProgram({NEWTON_BINARY, ServerAddress()}), 0);
}

std::string ReadSource(const std::string& path) {
  std::ifstream file(SOURCE_DIR "/" + path);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST(Docs, QuoteTheNewtonExample) {
  const std::string page = ReadSource("docs/cpp.md");
  const std::string fence = "```cpp\n";
  ASSERT_THAT(page, testing::HasSubstr(fence));
  for (size_t start = page.find(fence); start != std::string::npos;
       start = page.find(fence, start)) {
    start += fence.size();
    EXPECT_THAT(ReadSource("examples/newton.cc"),
                testing::HasSubstr(page.substr(start, page.find("```", start) - start)));
  }
}

}  // namespace
}  // namespace gradwire::client
