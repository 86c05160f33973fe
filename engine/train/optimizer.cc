#include "engine/train/optimizer.h"

#include <cmath>

#include "engine/program/ops.h"

namespace gradwire {
namespace {

absl::Status CheckNotNegative(const char* name, double value) {
  if (value >= 0 && std::isfinite(value)) return absl::OkStatus();
  return InvalidArgument(name, " must be finite and not negative, but is ", value);
}

absl::Status CheckDecay(const char* name, double value) {
  if (value >= 0 && value < 1) return absl::OkStatus();
  return InvalidArgument(name, " must be at least 0 and below 1, but is ", value);
}

// Each rule has the five functions below. The weight decay is added after its coefficients.

absl::Status Check(const Sgd& sgd) {
  if (sgd.nesterov && sgd.momentum == 0)
    return InvalidArgument("nesterov needs a momentum above 0");
  return CheckNotNegative("momentum", sgd.momentum);
}
int Moments(const Sgd& sgd) { return sgd.momentum != 0 ? 1 : 0; }
int Variant(const Sgd& sgd) { return sgd.nesterov ? 1 : 0; }
Coefficients CoefficientsOf(const Sgd& sgd, double rate, int64_t /*step*/) {
  return {rate, sgd.momentum};
}

Values Step(const Sgd& sgd, ValueSpan state, Value gradient, ValueSpan coefficients) {
  const Value rate = coefficients[0];
  const Value momentum = coefficients[1];
  if (sgd.momentum == 0) return {state[0] - rate * gradient};
  const Value velocity =
      Apply(Op::kMoment, {state[1], gradient, momentum, ScalarLike(gradient, 1)});
  return {state[0] - rate * (sgd.nesterov ? gradient + momentum * velocity : velocity), velocity};
}

absl::Status Check(const Adam& adam) {
  GW_RETURN_IF_ERROR(CheckDecay("beta1", adam.beta1));
  GW_RETURN_IF_ERROR(CheckDecay("beta2", adam.beta2));
  return CheckNotNegative("epsilon", adam.epsilon);
}
int Moments(const Adam& /*adam*/) { return 2; }
int Variant(const Adam& /*adam*/) { return 0; }

// The step is rate * (m / c1) / (sqrt(v / c2) + epsilon), where c = 1 - beta^step corrects a
// moment's bias. Multiplying through by sqrt(c2) moves both corrections into the rate and epsilon.
Coefficients CoefficientsOf(const Adam& adam, double rate, int64_t step) {
  const double c1 = 1 - std::pow(adam.beta1, step);
  const double root_c2 = std::sqrt(1 - std::pow(adam.beta2, step));
  return {adam.beta1,     1 - adam.beta1,      adam.beta2,
          1 - adam.beta2, rate * root_c2 / c1, adam.epsilon * root_c2};
}

Values Step(const Adam& /*adam*/, ValueSpan state, Value gradient, ValueSpan coefficients) {
  const Value mean = Apply(Op::kMoment, {state[1], gradient, coefficients[0], coefficients[1]});
  const Value square =
      Apply(Op::kSquareMoment, {state[2], gradient, coefficients[2], coefficients[3]});
  return {Apply(Op::kAdamUpdate, {state[0], mean, square, coefficients[4], coefficients[5]}), mean,
          square};
}

}  // namespace

absl::Status CheckOptimizer(const Optimizer& optimizer) {
  GW_RETURN_IF_ERROR(CheckNotNegative("the learning rate", optimizer.learning_rate));
  GW_RETURN_IF_ERROR(CheckNotNegative("weight_decay", optimizer.weight_decay));
  return std::visit([](const auto& rule) { return Check(rule); }, optimizer.rule);
}

int MomentCount(const Optimizer& optimizer) {
  return std::visit([](const auto& rule) { return Moments(rule); }, optimizer.rule);
}

Coefficients StepCoefficients(const Optimizer& optimizer, double rate_scale, int64_t step) {
  const double rate = optimizer.learning_rate * rate_scale;
  Coefficients coefficients = std::visit(
      [&](const auto& rule) { return CoefficientsOf(rule, rate, step); }, optimizer.rule);
  coefficients.push_back(optimizer.weight_decay);
  return coefficients;
}

Values Update(const Optimizer& optimizer, ValueSpan state, Value gradient, ValueSpan coefficients) {
  if (optimizer.weight_decay != 0) gradient = gradient + coefficients.back() * state[0];
  return std::visit([&](const auto& rule) { return Step(rule, state, gradient, coefficients); },
                    optimizer.rule);
}

void AddToKey(const Optimizer& optimizer, CacheKey& key) {
  key.Add(static_cast<int64_t>(optimizer.rule.index()));
  key.Add(MomentCount(optimizer));
  key.Add(std::visit([](const auto& rule) { return Variant(rule); }, optimizer.rule));
  key.Add(optimizer.weight_decay != 0 ? 1 : 0);
}

}  // namespace gradwire
