#include "engine/train/optimizer.h"

#include <cmath>

#include "engine/program/ops.h"
#include "engine/train/checks.h"

// A rule that leaves a weight alone where its gradient is zero multiplies that with ZeroMul. The
// compiler can then prove it, and update only the rows of an embedding that a batch has read.

namespace gradwire {
namespace {

using MomentList = std::vector<std::string>;

// Each rule has the four functions below.

absl::Status Check(const Sgd& sgd) {
  if (sgd.nesterov && sgd.momentum == 0)
    return InvalidArgument("nesterov needs a momentum above 0");
  return CheckNotNegative("momentum", sgd.momentum);
}
MomentList Moments(const Sgd& sgd) {
  return sgd.momentum != 0 ? MomentList{"sgd.velocity"} : MomentList{};
}
Coefficients CoefficientsOf(const Sgd& sgd, double rate, int64_t /*step*/) {
  return {rate, sgd.momentum};
}

Value Accelerated(Value velocity, Value push, Value momentum) {
  return Apply(Op::kMoment, {velocity, push, momentum, ScalarLike(push, 1)});
}

Values Step(const Sgd& sgd, ValueSpan state, Value gradient, ValueSpan coefficients) {
  const Value rate = coefficients[0];
  const Value momentum = coefficients[1];
  if (sgd.momentum == 0) return {state[0] - ZeroMul(rate, gradient)};
  const Value velocity = Accelerated(state[1], gradient, momentum);
  return {state[0] - rate * (sgd.nesterov ? gradient + momentum * velocity : velocity), velocity};
}

absl::Status Check(const Adam& adam) {
  GW_RETURN_IF_ERROR(CheckDecay("beta1", adam.beta1));
  GW_RETURN_IF_ERROR(CheckDecay("beta2", adam.beta2));
  return CheckNotNegative("epsilon", adam.epsilon);
}
MomentList Moments(const Adam& /*adam*/) { return {"adam.mean", "adam.square"}; }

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

absl::Status Check(const RmsProp& rms) {
  GW_RETURN_IF_ERROR(CheckDecay("alpha", rms.alpha));
  GW_RETURN_IF_ERROR(CheckNotNegative("momentum", rms.momentum));
  return CheckNotNegative("epsilon", rms.epsilon);
}
MomentList Moments(const RmsProp& rms) {
  MomentList names = {"rmsprop.square"};
  if (rms.centered) names.emplace_back("rmsprop.mean");
  if (rms.momentum != 0) names.emplace_back("rmsprop.velocity");
  return names;
}
Coefficients CoefficientsOf(const RmsProp& rms, double rate, int64_t /*step*/) {
  return {rms.alpha, 1 - rms.alpha, rate, rms.epsilon, rms.momentum};
}

Values Step(const RmsProp& rms, ValueSpan state, Value gradient, ValueSpan coefficients) {
  const auto averaged = [&](Op op, Value average) {
    return Apply(op, {average, gradient, coefficients[0], coefficients[1]});
  };
  Value variance = averaged(Op::kSquareMoment, state[1]);
  Values next = {state[0], variance};
  if (rms.centered) {
    const Value mean = next.emplace_back(averaged(Op::kMoment, state[2]));
    variance = Max(variance - mean * mean, 0);  // Rounding can take it below.
  }
  Value direction = gradient / (Sqrt(variance) + coefficients[3]);
  if (rms.momentum != 0) {
    direction = next.emplace_back(Accelerated(state.back(), direction, coefficients[4]));
  }
  next[0] = state[0] - coefficients[2] * direction;
  return next;
}

absl::Status Check(const Adagrad& adagrad) {
  GW_RETURN_IF_ERROR(CheckNotNegative("learning_rate_decay", adagrad.learning_rate_decay));
  return CheckNotNegative("epsilon", adagrad.epsilon);
}
MomentList Moments(const Adagrad& /*adagrad*/) { return {"adagrad.sum"}; }
Coefficients CoefficientsOf(const Adagrad& adagrad, double rate, int64_t step) {
  return {rate / (1 + static_cast<double>(step - 1) * adagrad.learning_rate_decay),
          adagrad.epsilon};
}

Values Step(const Adagrad& /*adagrad*/, ValueSpan state, Value gradient, ValueSpan coefficients) {
  const Value sum = state[1] + ZeroMul(gradient, gradient);
  return {state[0] - ZeroMul(coefficients[0] / (Sqrt(sum) + coefficients[1]), gradient), sum};
}

// What all rules share comes after a rule's own coefficients, and is counted from the end.
enum class Shared : uint8_t { kClipNorm = 1, kClipValue, kDecay };

Value SharedCoefficient(const WeightUpdate& update, Shared which) {
  return update.coefficients[update.coefficients.size() - std::to_underlying(which)];
}

void ClipByValue(WeightUpdate& update) {
  const Value limit = SharedCoefficient(update, Shared::kClipValue);
  update.gradient = Min(Max(update.gradient, -limit), limit);
}

void ClipByNorm(std::vector<WeightUpdate>& updates) {
  Value squares = updates[0].gradient.builder().Scalar(DType::kFloat64, 0);
  for (const WeightUpdate& update : updates) {
    squares = squares + Cast(SumTo(update.gradient * update.gradient, {}), DType::kFloat64);
  }
  for (WeightUpdate& update : updates) {
    const Value limit = Cast(SharedCoefficient(update, Shared::kClipNorm), DType::kFloat64);
    // An infinite norm gives NaN, where a factor of 0 would hide that the gradient overflowed.
    const Value factor = Min(limit / (Sqrt(squares) + 1e-6), 1) + squares * 0;
    update.gradient = ZeroMul(Cast(factor, update.gradient.dtype()), update.gradient);
  }
}

}  // namespace

absl::Status CheckOptimizer(const Optimizer& optimizer) {
  GW_RETURN_IF_ERROR(CheckNotNegative("the learning rate", optimizer.learning_rate));
  GW_RETURN_IF_ERROR(CheckNotNegative("weight_decay", optimizer.weight_decay));
  GW_RETURN_IF_ERROR(CheckNotNegative("clip_value", optimizer.clip_value));
  GW_RETURN_IF_ERROR(CheckNotNegative("clip_norm", optimizer.clip_norm));
  return std::visit([](const auto& rule) { return Check(rule); }, optimizer.rule);
}

std::vector<std::string> MomentNames(const Optimizer& optimizer) {
  return std::visit([](const auto& rule) { return Moments(rule); }, optimizer.rule);
}

Coefficients StepCoefficients(const Optimizer& optimizer, double rate_scale, int64_t step) {
  const double rate = optimizer.learning_rate * rate_scale;
  Coefficients coefficients = std::visit(
      [&](const auto& rule) { return CoefficientsOf(rule, rate, step); }, optimizer.rule);
  const double decay =
      optimizer.decoupled ? 1 - rate * optimizer.weight_decay : optimizer.weight_decay;
  coefficients.insert(coefficients.end(), {decay, optimizer.clip_value, optimizer.clip_norm});
  return coefficients;
}

Values Update(const Optimizer& optimizer, std::vector<WeightUpdate> updates) {
  if (optimizer.clip_value != 0) std::ranges::for_each(updates, ClipByValue);
  if (optimizer.clip_norm != 0) ClipByNorm(updates);
  Values results;
  for (WeightUpdate& update : updates) {
    Values state(update.state.begin(), update.state.end());
    if (optimizer.weight_decay != 0) {
      const Value decayed = SharedCoefficient(update, Shared::kDecay) * state[0];
      if (optimizer.decoupled) {
        state[0] = decayed;
      } else {
        update.gradient = update.gradient + decayed;
      }
    }
    results.append_range(std::visit(
        [&](const auto& rule) { return Step(rule, state, update.gradient, update.coefficients); },
        optimizer.rule));
  }
  return results;
}

void AddToKey(const Optimizer& optimizer, CacheKey& key) {
  const Sgd* const sgd = std::get_if<Sgd>(&optimizer.rule);
  for (const bool flag :
       {sgd != nullptr && sgd->nesterov, optimizer.weight_decay != 0, optimizer.decoupled,
        optimizer.clip_value != 0, optimizer.clip_norm != 0}) {
    key.Add(flag ? 1 : 0);
  }
  const std::vector<std::string> moments = MomentNames(optimizer);
  key.Add(std::ssize(moments));
  for (const std::string& name : moments) key.Add(name);
}

}  // namespace gradwire
