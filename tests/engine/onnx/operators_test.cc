// Runs each row of the operator table in every float type, and checks its gradients.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tests/engine/onnx/harness.h"
#include "tests/engine/onnx/operator_rows.h"

namespace gradwire {
namespace {

std::string OperatorOf(const OperatorRow& row) {
  return row.node.substr(0, row.node.find_first_of("<("));
}

std::string InputName(size_t position) { return {static_cast<char>('a' + position)}; }
std::string OutputName(size_t position) { return absl::StrCat("y", position); }

// "float[2, 3] name"
std::string Declaration(const Tensor& tensor, const std::string& name) {
  const std::string dtype =
      absl::StrReplaceAll(Name(tensor.dtype()), {{"float32", "float"}, {"float64", "double"}});
  return absl::StrCat(dtype, tensor.rank() > 0 ? ToString(tensor.shape()) : "", " ", name);
}

// Shapes, axes and indices take another path through the engine when they are compiled in.
enum class Integers : uint8_t { kInputs, kInitializers };

// A row as a model, with `floats` for its floating-point type.
struct Instance {
  Instance(const OperatorRow& row, DType floats, Integers integers) {
    const auto make = [&](const Literal& literal) {
      return MakeTensor(literal.dtype.value_or(floats), literal.shape, literal.elements);
    };
    std::vector<std::string> declared_inputs;
    std::vector<std::string> initializers;
    for (size_t i = 0; i < row.inputs.size(); ++i) {
      const Tensor tensor = make(row.inputs[i]);
      const std::string declaration = Declaration(tensor, InputName(i));
      if (IsFloat(tensor.dtype()) || integers == Integers::kInputs) {
        declared_inputs.push_back(declaration);
        inputs.push_back({InputName(i), tensor});
      } else {
        initializers.push_back(
            absl::StrCat(declaration, " = {", absl::StrJoin(tensor.ToDims(), ", "), "}"));
      }
    }
    std::vector<std::string> declared_outputs;
    std::vector<std::string> names;
    for (const Literal& output : row.outputs) {
      names.push_back(OutputName(names.size()));
      declared_outputs.push_back(Declaration(expected.emplace_back(make(output)), names.back()));
    }
    model = ImportGraph(absl::StrCat("row (", absl::StrJoin(declared_inputs, ", "), ") => (",
                                     absl::StrJoin(declared_outputs, ", "), ") <",
                                     absl::StrJoin(initializers, ", "), "> {",
                                     absl::StrJoin(names, ", "), " = ", row.node, "}"),
                        row.opset);
  }

  absl::StatusOr<Model> model;
  std::vector<NamedTensor> inputs;
  std::vector<Tensor> expected;
};

// The tolerance is relative, but absolute for values below 1.
void ExpectNear(const std::vector<double>& actual, const std::vector<double>& expected,
                double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_NEAR(actual[i], expected[i], tolerance * std::max(1.0, std::abs(expected[i])))
        << "element " << i;
  }
}

// A few roundings of each type.
double ToleranceOf(DType dtype) {
  const std::map<DType, double> tolerances = {
      {DType::kFloat16, 2e-3}, {DType::kFloat32, 1e-6}, {DType::kFloat64, 1e-14}};
  return IsFloat(dtype) ? tolerances.at(dtype) : 0;
}

void ExpectOutputs(const Instance& instance, DType floats) {
  ASSERT_TRUE(instance.model.ok()) << instance.model.status();
  const auto outputs = SharedEngine().Evaluate(*instance.model, {.inputs = instance.inputs});
  ASSERT_TRUE(outputs.ok()) << outputs.status();
  ASSERT_EQ(outputs->size(), instance.expected.size());
  for (size_t i = 0; i < outputs->size(); ++i) {
    const Tensor& actual = (*outputs)[i].tensor;
    const Tensor& expected = instance.expected[i];
    EXPECT_EQ(ToString(actual.type()), ToString(expected.type()));
    const double tolerance = std::max(ToleranceOf(floats), ToleranceOf(expected.dtype()));
    ExpectNear(Elements(actual), Elements(expected), IsFloat(expected.dtype()) ? tolerance : 0);
  }
}

std::vector<double> Gradient(const Instance& instance, absl::string_view of, absl::string_view wrt,
                             const Tensor& cotangent) {
  const auto result = SharedEngine().Gradient(
      *instance.model, {.inputs = instance.inputs, .of = of, .wrt = {wrt}, .cotangent = cotangent});
  EXPECT_TRUE(result.ok()) << result.status();
  return result.ok() ? Elements(result->gradients[0].tensor) : std::vector<double>();
}

std::vector<double> CentralDifferences(const Instance& instance, absl::string_view of, size_t wrt,
                                       const Tensor& cotangent) {
  constexpr double kStep = 1e-5;
  const Tensor& x = instance.inputs[wrt].tensor;
  const auto projection = [&](int64_t element, double step) {
    std::vector<double> moved = Elements(x);
    moved[element] += step;
    std::vector<NamedTensor> inputs = instance.inputs;
    inputs[wrt].tensor = MakeTensor(x.dtype(), x.shape(), moved);
    const auto y = SharedEngine().Evaluate(*instance.model, {inputs, {of}}).value()[0].tensor;
    return std::inner_product(y.values<double>().begin(), y.values<double>().end(),
                              cotangent.values<double>().begin(), 0.0);
  };
  std::vector<double> differences(x.size());
  for (int64_t i = 0; i < x.size(); ++i) {
    differences[i] = (projection(i, kStep) - projection(i, -kStep)) / (2 * kStep);
  }
  return differences;
}

void ExpectGradients(const Instance& instance) {
  for (size_t output = 0; output < instance.expected.size(); ++output) {
    const Tensor& y = instance.expected[output];
    if (y.dtype() != DType::kFloat64) continue;
    // All different, so that a gradient in the wrong place shows.
    std::vector<double> weights(y.size());
    std::ranges::generate(weights, [angle = 0.0]() mutable { return std::cos(++angle); });
    const Tensor cotangent = MakeTensor(y.dtype(), y.shape(), weights);
    for (size_t input = 0; input < instance.inputs.size(); ++input) {
      const auto& [name, x] = instance.inputs[input];
      if (x.dtype() != DType::kFloat64) continue;
      const std::string of = OutputName(output);
      SCOPED_TRACE(absl::StrCat("gradient of ", of, " with respect to ", name));
      ExpectNear(Gradient(instance, of, name, cotangent),
                 CentralDifferences(instance, of, input, cotangent), 1e-7);
    }
  }
}

void ExpectSlope(const Instance& instance, const std::vector<double>& slope) {
  const Tensor& y = instance.expected[0];
  const Tensor ones = MakeTensor(y.dtype(), y.shape(), std::vector<double>(y.size(), 1));
  ExpectNear(Gradient(instance, OutputName(0), InputName(0), ones), slope, ToleranceOf(y.dtype()));
}

class OperatorTest : public testing::TestWithParam<std::string> {};

TEST_P(OperatorTest, HasRowsThatHold) {
  int rows = 0;
  for (const OperatorRow& row : OperatorRows()) {
    if (OperatorOf(row) != GetParam()) continue;
    SCOPED_TRACE(absl::StrCat("row ", ++rows, ": ", row.node, " at opset ", row.opset));
    for (const Integers integers : {Integers::kInputs, Integers::kInitializers}) {
      SCOPED_TRACE(integers == Integers::kInputs ? "integers as inputs" : "integers compiled in");
      for (const DType floats : {DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
        SCOPED_TRACE(Name(floats));
        const Instance instance(row, floats, integers);
        ExpectOutputs(instance, floats);
        if (!instance.model.ok()) continue;
        row.slope.empty() ? ExpectGradients(instance) : ExpectSlope(instance, row.slope);
      }
    }
  }
  EXPECT_GT(rows, 0) << "add a row to operator_rows.cc";
}

INSTANTIATE_TEST_SUITE_P(All, OperatorTest, testing::ValuesIn(OperatorNames()),
                         [](const auto& test) {
                           return absl::StrReplaceAll(test.param, {{".", "_"}});
                         });

TEST(OperatorRowsTest, NameOnlyOperatorsThatExist) {
  for (const OperatorRow& row : OperatorRows()) {
    EXPECT_THAT(OperatorNames(), testing::Contains(OperatorOf(row)));
  }
}

}  // namespace
}  // namespace gradwire
