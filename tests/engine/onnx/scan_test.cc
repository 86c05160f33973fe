// The two ways to read a piece of a tensor on each trip: Scan, and Slice at a run-time offset.
#include <limits>

#include "tests/engine/onnx/probe.h"

namespace gradwire {
namespace {

using testing::ElementsAre;

// Running sums of a * b.
absl::StatusOr<Model> RunningSums(absl::string_view attributes, int opset = 21) {
  return ImportGraph(absl::StrCat("g (double[] start, double[] a, double[] b) => (double[] y) {",
                                  "last, y = Scan<", attributes, R"(
      num_scan_inputs = 2, body = f (total, p, q) => (next, next) {
        product = Mul(p, q)
        next = Add(total, product) }>(start, a, b) })"),
                     opset);
}

Tensor Matrix() { return MakeTensor(DType::kFloat64, {2, 3}, {1, 2, 3, 4, 5, 6}); }

TEST(ScanTest, GoesAlongTheFirstAxisByDefault) {
  for (const int opset : {9, 21}) {
    const Probe probe(RunningSums("", opset),
                      {{"start", List({0, 0, 0})}, {"a", Matrix()}, {"b", List({1, 10})}});
    EXPECT_THAT(probe.Value(), ElementsAre(1, 2, 3, 41, 52, 63));
    EXPECT_THAT(probe.Value("last"), ElementsAre(41, 52, 63));
    EXPECT_THAT(probe.Derive({"a", "b"}), ElementsAre(2, 2, 2, 10, 10, 10, 12, 15));
  }
}

TEST(ScanTest, FollowsAxesAndDirections) {
  const auto with = [](absl::string_view attributes) {
    return Probe(RunningSums(absl::StrCat("scan_input_axes = [-1, 0],", attributes)),
                 {{"start", List({0, 0})}, {"a", Matrix()}, {"b", List({1, 10, 100})}});
  };
  EXPECT_THAT(with("").Value(), ElementsAre(1, 4, 21, 54, 321, 654));
  EXPECT_THAT(with("scan_input_directions = [1, 0],").Value(), ElementsAre(3, 6, 23, 56, 123, 456));
  EXPECT_THAT(with("scan_output_directions = [1],").Value(), ElementsAre(321, 654, 21, 54, 1, 4));
  EXPECT_THAT(with("scan_output_axes = [-1],").Value(), ElementsAre(1, 21, 321, 4, 54, 654));
  with("scan_input_directions = [1, 0], scan_output_directions = [1], scan_output_axes = [1],")
      .ExpectSmoothIn({"a", "b"});
}

TEST(ScanTest, MayHaveNoLength) {
  const Probe probe(RunningSums("scan_output_axes = [1], scan_output_directions = [1],"),
                    {{"start", List({7, 8, 9})},
                     {"a", MakeTensor(DType::kFloat64, {0, 3}, {})},
                     {"b", List({})}});
  EXPECT_EQ(probe.Type(), "float64[3, 0]");
  EXPECT_THAT(probe.Value("last"), ElementsAre(7, 8, 9));
}

TEST(ScanTest, RefusesWhatDoesNotFit) {
  for (const auto& [attributes, message] : std::vector<std::pair<const char*, const char*>>{
           {"scan_input_axes = [1, 0],", "(Scan): scan inputs must be equally long, not 3 and 2"},
           {"scan_input_axes = [0, 1],", "axis 1 is out of range"},
           {"scan_output_axes = [2],", "axis 2 is out of range"},
           {"scan_input_axes = [0],", "'scan_input_axes' must have 2 elements, not 1"},
           {"scan_output_directions = [2],", "must hold only 0 and 1"},
           {"directions = [0, 0],", "no attribute 'directions'"},
       }) {
    const Probe probe(RunningSums(attributes),
                      {{"start", List({0, 0, 0})}, {"a", Matrix()}, {"b", List({1, 10})}});
    ExpectError(probe.Evaluate().status(), kInvalid, message);
  }
  for (const auto& [scanned, message] :
       {std::pair(0, "must be 1 to 2, not 0"), {3, "not 3"}, {1, "must have 2 inputs"}}) {
    ExpectError(
        ImportGraph(absl::StrCat("g (double[2] x) => (double[] y) { y = Scan<num_scan_inputs = ",
                                 scanned, ", body = f (p) => (p) {}>(x, x) }"))
            .status(),
        kInvalid, message);
  }
}

Tensor Integers(const Dims& list) { return Tensor::Of<int64_t>({std::ssize(list)}, list); }

// A Slice with constant bounds is the reference.
TEST(RunTimeSliceTest, AgreesWithConstantBounds) {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  const Dims positions = {-kHuge, -6, -2, 0, 1, 4, kHuge};
  const auto run_time = ImportGraph(R"(
      g (double[] x, int64[1] start, int64[1] end, int64[1] step) => (double[] y)
          <int64[1] axis = {-1}> {
        y = Slice(x, start, end, axis, step) })");
  for (const int64_t step : {int64_t{1}, int64_t{2}, int64_t{-1}, int64_t{-3}, kHuge}) {
    for (const int64_t start : positions) {
      for (const int64_t end : positions) {
        const auto constant = ImportGraph(
            absl::StrCat("g (double[] x) => (double[] y) <int64[1] axis = {-1}, int64[1] start = {",
                         start, "}, int64[1] end = {", end, "}, int64[1] step = {", step,
                         "}> { y = Slice(x, start, end, axis, step) }"));
        for (const int64_t size : {0, 5}) {
          SCOPED_TRACE(absl::StrCat(start, ":", end, ":", step, " of ", size));
          const Tensor x = DistinctNumbers({2, size});
          const Probe expected(constant, {{"x", x}});
          const Probe actual(run_time, {{"x", x},
                                        {"start", Integers({start})},
                                        {"end", Integers({end})},
                                        {"step", Integers({step})}});
          ASSERT_EQ(actual.Type(), expected.Type());
          ASSERT_EQ(actual.Value(), expected.Value());
        }
      }
    }
  }
}

TEST(RunTimeSliceTest, CutsSeveralAxes) {
  const auto model = ImportGraph(
      "g (double[2, 3] x, int32[] starts, int32[] ends) => (double[] y) { y = Slice(x, starts, "
      "ends) }");
  const auto between = [&](const Numbers& starts, const Numbers& ends) {
    return Probe(model, {{"x", Matrix()},
                         {"starts", MakeTensor(DType::kInt32, {std::ssize(starts)}, starts)},
                         {"ends", MakeTensor(DType::kInt32, {std::ssize(ends)}, ends)}});
  };
  EXPECT_THAT(between({1, 1}, {2, 9}).Value(), ElementsAre(5, 6));
  EXPECT_THAT(between({0, -1}, {2, 3}).Derive({"x"}), ElementsAre(0, 0, 1, 0, 0, 1));
  ExpectError(between({0, 0}, {1}).Evaluate().status(), kInvalid, "(Slice): starts, ends");
  ExpectError(between({0, 0, 0}, {1, 1, 1}).Evaluate().status(), kInvalid, "at most 2 integers");
}

TEST(RunTimeSliceTest, MoreTripsCompileNothingMore) {
  const auto model = ImportGraph(
      R"(g (double[N] x, int64 n) => (double[2] y) <int64[1] first = {0}, int64[1] two = {2}> {
      zeros = Constant<value = double[2] {0, 0}>()
      y = Loop<body = b (i, go, total) => (go, next) {
        start = Unsqueeze(i, first)
        end = Add(start, two)
        window = Slice(x, start, end)
        next = Add(total, window) }>(n, , zeros) })");
  const auto trips = [&](int64_t count) {
    return Probe(model, {{"x", List({1, 2, 3, 4, 5, 6, 7, 8})}, {"n", Count(count)}});
  };
  EXPECT_THAT(trips(3).Value(), ElementsAre(6, 9));
  const int64_t misses = SharedEngine().plan_cache_stats().misses;
  EXPECT_THAT(trips(7).Value(), ElementsAre(28, 35));
  EXPECT_EQ(SharedEngine().plan_cache_stats().misses, misses);
  EXPECT_THAT(trips(6).Derive({"x"}), ElementsAre(1, 2, 2, 2, 2, 2, 1, 0));
}

TEST(RunTimeSliceTest, BoundsFromShapesStayOneNode) {
  const auto model =
      ImportGraph(R"(g (double[N] x, double[M] like) => (double[] y) <int64[1] one = {1}> {
      end = Shape(like)
      y = Slice(x, one, end) })");
  ASSERT_TRUE(model.ok()) << model.status();
  EXPECT_EQ(model->graph->nodes().size(), 2);
  EXPECT_THAT(Probe(model, {{"x", List({1, 2, 3, 4})}, {"like", List({0, 0, 0})}}).Value(),
              ElementsAre(2, 3));
}

}  // namespace
}  // namespace gradwire
