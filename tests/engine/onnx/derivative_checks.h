// Checks every kind of Engine::Gradient against float64 central differences.
#pragma once

#include <string>
#include <vector>

#include "engine/runtime/engine.h"

namespace gradwire {

// The tolerance is relative, but absolute for values below 1.
void ExpectNear(const std::vector<double>& actual, const std::vector<double>& expected,
                double tolerance);

// float64 numbers that all differ, so that a derivative in the wrong place shows.
Tensor DistinctNumbers(const Dims& shape, double seed = 0);

// The elements of each gradient. An error fails the test and gives one empty list.
std::vector<std::vector<double>> Derivatives(const Model& model, const GradientCall& call);

// `of` and the inputs named in `variables` are float64, and `of` is smooth around them.
class DerivativeChecks {
 public:
  DerivativeChecks(Model model, std::vector<NamedTensor> inputs, std::string of,
                   std::vector<std::string> variables);

  // kMixed through order 3, for every sequence of variables, and kJacobian.
  void ExpectOrders(const std::vector<JacobianMode>& modes) const;
  // kHessian, forward over each mode.
  void ExpectHessians() const;
  // kVjp, kJvp and kHvp, with one direction and with many.
  void ExpectDirections() const;

 private:
  using Names = std::vector<absl::string_view>;
  using Numbers = std::vector<double>;

  const Tensor& Input(absl::string_view name) const;
  // The derivative by each of `wrt` in turn, which with none is the value.
  Numbers Mixed(const std::vector<NamedTensor>& inputs, const Names& wrt, JacobianMode mode) const;
  // The same, with central differences for the last of `wrt`.
  Numbers Differences(Names wrt) const;
  void ExpectOrdersAbove(const Names& wrt, const std::vector<JacobianMode>& modes) const;
  // `cotangents` and `tangents` are the axes in front of a direction: none, or one for many.
  void ExpectDirections(const Dims& cotangents, const Dims& tangents) const;

  Model model_;
  std::vector<NamedTensor> inputs_;
  std::string of_;
  std::vector<std::string> variables_;
  Dims shape_;  // That of `of`.
};

}  // namespace gradwire
