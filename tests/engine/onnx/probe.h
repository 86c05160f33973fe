// A model at one point, whose values and derivatives come as plain lists.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <utility>
#include <vector>

#include "tests/engine/onnx/derivative_checks.h"
#include "tests/engine/onnx/harness.h"

namespace gradwire {

using Numbers = std::vector<double>;

inline Tensor Number(double value) { return Tensor::Scalar(DType::kFloat64, value); }
inline Tensor Count(int64_t value) { return Tensor::Of<int64_t>({}, {value}); }
inline Tensor Flag(bool value) { return Tensor::Of<bool>({}, {value}); }
inline Tensor List(const Numbers& values) {
  return Tensor::Of<double>({std::ssize(values)}, values);
}

inline std::string Repeated(absl::string_view piece, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) absl::StrAppend(&text, piece);
  return text;
}

// An error in a member that returns no status fails the test.
class Probe {
 public:
  Probe(absl::StatusOr<Model> model, std::vector<NamedTensor> inputs)
      : model_(std::move(model)), inputs_(std::move(inputs)) {}

  absl::StatusOr<Tensor> Evaluate(absl::string_view name = "y") const {
    GW_RETURN_IF_ERROR(model_.status());
    GW_ASSIGN_OR_RETURN(const auto outputs,
                        SharedEngine().Evaluate(*model_, {.inputs = inputs_, .outputs = {name}}));
    return outputs[0].tensor;
  }
  Numbers Value(absl::string_view name = "y") const { return Elements(Evaluate(name)); }
  // Such as "float64[0, 3]", or the error.
  std::string Type(absl::string_view name = "y") const {
    const absl::StatusOr<Tensor> value = Evaluate(name);
    return value.ok() ? ToString(value->type()) : value.status().ToString();
  }

  // Of y, with all the results joined.
  Numbers Derive(absl::Span<const absl::string_view> wrt,
                 GradientCall::Kind kind = GradientCall::Kind::kVjp,
                 JacobianMode mode = JacobianMode::kAuto) const {
    EXPECT_TRUE(model_.ok()) << model_.status();
    Numbers all;
    if (!model_.ok()) return all;
    for (const Numbers& part : Derivatives(
             *model_, {.inputs = inputs_, .of = "y", .wrt = wrt, .kind = kind, .mode = mode})) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }

  // Every kind of derivative of y, against finite differences.
  void ExpectSmoothIn(const std::vector<std::string>& variables) const {
    ASSERT_TRUE(model_.ok()) << model_.status();
    const DerivativeChecks checks(*model_, inputs_, "y", variables);
    checks.ExpectOrders({JacobianMode::kForward, JacobianMode::kReverse});
    checks.ExpectHessians();
    checks.ExpectDirections();
  }

  // Each name, with a star if it trains.
  std::vector<std::string> Weights() const {
    EXPECT_TRUE(model_.ok()) << model_.status();
    std::vector<std::string> names;
    if (!model_.ok()) return names;
    for (const WeightSpec& weight : model_->graph->weights()) {
      names.push_back(weight.name + (weight.trainable ? "*" : ""));
    }
    return names;
  }

 private:
  absl::StatusOr<Model> model_;
  std::vector<NamedTensor> inputs_;
};

}  // namespace gradwire
