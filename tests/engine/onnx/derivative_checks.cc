#include "tests/engine/onnx/derivative_checks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "tests/engine/onnx/harness.h"

namespace gradwire {
namespace {

using Kind = GradientCall::Kind;
using Numbers = std::vector<double>;

constexpr size_t kMaxOrder = 3;
// Differences are off by about the square of the step, plus a rounding error over the step.
constexpr double kStep = 1e-5;
constexpr double kTolerance = 1e-7;

// Weighs the leading axes of `derivative`, which hold `size` elements, by each of `count`
// cotangents.
Numbers Pull(const Numbers& derivative, const Tensor& cotangents, int64_t count, int64_t rest) {
  const int64_t size = cotangents.size() / count;
  Numbers result(count * rest);
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    for (int64_t j = 0; j < size; ++j) {
      result[i] += cotangents.DoubleAt(i / rest * size + j) * derivative.at(j * rest + i % rest);
    }
  }
  return result;
}

// Weighs the trailing axes of `derivative` by each of `count` tangents, and adds that to `sum`.
void Push(const Numbers& derivative, const Tensor& tangents, int64_t count, Numbers& sum) {
  const int64_t size = tangents.size() / count;
  const int64_t rest = std::ssize(sum) / count;
  for (int64_t i = 0; i < std::ssize(sum); ++i) {
    for (int64_t j = 0; j < size; ++j) {
      sum[i] += tangents.DoubleAt(i / rest * size + j) * derivative.at(i % rest * size + j);
    }
  }
}

void ExpectAll(const std::vector<Numbers>& actual, const std::vector<Numbers>& expected,
               const char* kind) {
  SCOPED_TRACE(kind);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) ExpectNear(actual[i], expected[i], kTolerance);
}

}  // namespace

void ExpectNear(const Numbers& actual, const Numbers& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_NEAR(actual[i], expected[i], tolerance * std::max(1.0, std::abs(expected[i])))
        << "element " << i;
  }
}

Tensor DistinctNumbers(const Dims& shape, double seed) {
  Numbers numbers(Product(shape));
  std::ranges::generate(numbers, [&] { return std::cos(++seed); });
  return MakeTensor(DType::kFloat64, shape, numbers);
}

std::vector<Numbers> Derivatives(const Model& model, const GradientCall& call) {
  const auto result = SharedEngine().Gradient(model, call);
  EXPECT_TRUE(result.ok()) << result.status();
  if (!result.ok()) return {Numbers()};
  std::vector<Numbers> all;
  for (const NamedTensor& gradient : result->gradients) all.push_back(Elements(gradient.tensor));
  return all;
}

DerivativeChecks::DerivativeChecks(Model model, std::vector<NamedTensor> inputs, std::string of,
                                   std::vector<std::string> variables)
    : model_(std::move(model)),
      inputs_(std::move(inputs)),
      of_(std::move(of)),
      variables_(std::move(variables)),
      shape_(SharedEngine().Evaluate(model_, {inputs_, {of_}}).value()[0].tensor.shape()) {}

const Tensor& DerivativeChecks::Input(absl::string_view name) const {
  return std::ranges::find(inputs_, name, &NamedTensor::name)->tensor;
}

Numbers DerivativeChecks::Mixed(const std::vector<NamedTensor>& inputs, const Names& wrt,
                                JacobianMode mode) const {
  if (wrt.empty())
    return Elements(SharedEngine().Evaluate(model_, {inputs, {of_}}).value()[0].tensor);
  return Derivatives(
      model_, {.inputs = inputs, .of = of_, .wrt = wrt, .kind = Kind::kMixed, .mode = mode})[0];
}

Numbers DerivativeChecks::Differences(Names wrt) const {
  const absl::string_view name = wrt.back();
  wrt.pop_back();
  const Tensor& x = Input(name);
  const auto moved = [&](int64_t element, double step) {
    Numbers elements = Elements(x);
    elements[element] += step;
    std::vector<NamedTensor> inputs = inputs_;
    std::ranges::find(inputs, name, &NamedTensor::name)->tensor =
        MakeTensor(x.dtype(), x.shape(), elements);
    return Mixed(inputs, wrt, JacobianMode::kAuto);
  };
  Numbers differences;
  for (int64_t element = 0; element < x.size(); ++element) {
    const Numbers above = moved(element, kStep);
    const Numbers below = moved(element, -kStep);
    differences.resize(above.size() * x.size());
    for (size_t i = 0; i < above.size(); ++i) {
      differences[i * x.size() + element] = (above[i] - below.at(i)) / (2 * kStep);
    }
  }
  return differences;
}

void DerivativeChecks::ExpectOrdersAbove(const Names& wrt,
                                         const std::vector<JacobianMode>& modes) const {
  if (wrt.size() == kMaxOrder) return;
  for (const std::string& variable : variables_) {
    Names next = wrt;
    next.emplace_back(variable);
    const Numbers expected = Differences(next);
    for (const JacobianMode mode : modes) {
      SCOPED_TRACE(absl::StrCat(of_, " by ", absl::StrJoin(next, ", "), " in mode ",
                                static_cast<int>(mode)));
      ExpectNear(Mixed(inputs_, next, mode), expected, kTolerance);
    }
    ExpectOrdersAbove(next, modes);
  }
}

void DerivativeChecks::ExpectOrders(const std::vector<JacobianMode>& modes) const {
  if (variables_.empty()) return;
  ExpectOrdersAbove({}, modes);
  const Names all(variables_.begin(), variables_.end());
  std::vector<Numbers> expected;
  for (const absl::string_view variable : all) expected.push_back(Differences({variable}));
  for (const JacobianMode mode : modes) {
    ExpectAll(
        Derivatives(
            model_,
            {.inputs = inputs_, .of = of_, .wrt = all, .kind = Kind::kJacobian, .mode = mode}),
        expected, "Jacobian");
  }
}

void DerivativeChecks::ExpectHessians() const {
  if (variables_.empty()) return;
  const Names all(variables_.begin(), variables_.end());
  std::vector<Numbers> expected;
  for (const absl::string_view row : all) {
    for (const absl::string_view column : all) expected.push_back(Differences({row, column}));
  }
  for (const JacobianMode mode : {JacobianMode::kForward, JacobianMode::kReverse}) {
    ExpectAll(Derivatives(
                  model_,
                  {.inputs = inputs_, .of = of_, .wrt = all, .kind = Kind::kHessian, .mode = mode}),
              expected, "Hessian");
  }
}

void DerivativeChecks::ExpectDirections(const Dims& cotangents, const Dims& tangents) const {
  SCOPED_TRACE(
      absl::StrCat("cotangents ", ToString(cotangents), ", tangents ", ToString(tangents)));
  const Names all(variables_.begin(), variables_.end());
  const int64_t pulls = Product(cotangents);
  const int64_t pushes = Product(tangents);
  const Tensor cotangent = DistinctNumbers(Joined(cotangents, shape_));
  std::vector<NamedTensor> along;
  for (const std::string& name : variables_) {
    const double seed = 100.0 * static_cast<double>(along.size() + 1);
    along.push_back({name, DistinctNumbers(Joined(tangents, Input(name).shape()), seed)});
  }

  std::vector<Numbers> vjps;
  std::vector<Numbers> hvps;
  Numbers jvp(pushes * Product(shape_));
  for (const auto& [row, tangent] : along) {
    const int64_t size = Input(row).size();
    const Numbers jacobian = Differences({row});
    vjps.push_back(Pull(jacobian, cotangent, pulls, size));
    Push(jacobian, tangent, pushes, jvp);
    Numbers& hvp = hvps.emplace_back(pushes * pulls * size);
    for (const auto& [column, direction] : along) {
      const int64_t block = size * Input(column).size();
      Push(Pull(Differences({row, column}), cotangent, pulls, block), direction, pushes, hvp);
    }
  }
  GradientCall call{.inputs = inputs_, .of = of_, .wrt = all, .cotangent = cotangent};
  ExpectAll(Derivatives(model_, call), vjps, "VJP");
  call.kind = Kind::kHvp;
  call.tangents = along;
  ExpectAll(Derivatives(model_, call), hvps, "HVP");
  ExpectAll(
      Derivatives(model_, {.inputs = inputs_, .of = of_, .kind = Kind::kJvp, .tangents = along}),
      {jvp}, "JVP");
}

void DerivativeChecks::ExpectDirections() const {
  if (variables_.empty()) return;
  ExpectDirections({}, {});
  ExpectDirections({3}, {});
  ExpectDirections({}, {2});
}

}  // namespace gradwire
