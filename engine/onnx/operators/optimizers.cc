// ONNX's optimisers. Their inputs are a rate, a step count, and then lists of equal length: the
// weights, their gradients and each moment. Their outputs are the new weights and moments.
#include <functional>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

// One weight's tensors. The rate and the count are float64, and the rest Widened.
struct Step {
  Value rate;
  Value count;
  Value weight;
  Value gradient;  // With that of the weight's decay.
  Values moments;

  Value Narrowed(Value coefficient) const { return Cast(coefficient, weight.dtype()); }
};

// `update` gives the new weight and then the new moments.
Lowering ForEachWeight(NodeReader& node, int64_t moments,
                       const std::function<Values(const Step&)>& update) {
  const double decay = node.Float("norm_coefficient", 0);
  const int64_t weights = node.output_count() / (1 + moments);
  const int64_t inputs = 2 + weights * (2 + moments);
  if (node.output_count() % (1 + moments) != 0 || !node.has_input(inputs - 1) ||
      node.has_input(inputs)) {
    node.Invalid("each weight takes ", 2 + moments, " inputs and gives ", 1 + moments, " outputs");
  }
  return [=](const NodeInputs& in) {
    const auto scalar = [](Value x) { return Cast(Reshape(x, {}), DType::kFloat64); };
    Values outputs(weights * (1 + moments));
    for (int64_t i = 0; i < weights; ++i) {
      const auto from_list = [&](int64_t list) { return Widened(in[2 + list * weights + i]); };
      if (!IsFloat(in[2 + i].dtype())) in.builder.Invalid("weights must be floating-point numbers");
      if (!in.builder.ok()) break;
      Step step{scalar(in[0]), scalar(in[1]), from_list(0), decay * from_list(0) + from_list(1)};
      for (int64_t moment = 0; moment < moments; ++moment)
        step.moments.push_back(from_list(2 + moment));
      for (int64_t list = 0; const Value result : update(step)) {
        outputs[list++ * weights + i] = Cast(result, in[2 + i].dtype());
      }
    }
    return outputs;
  };
}

Lowering ReadAdagrad(NodeReader& node) {
  const double slowing = node.Float("decay_factor", 0);
  const double epsilon = node.Float("epsilon", 1e-6F);
  return ForEachWeight(node, 1, [=](const Step& step) {
    const Value rate = step.Narrowed(step.rate / (1 + step.count * slowing));
    const Value squares = step.moments[0] + step.gradient * step.gradient;
    return Values{step.weight - rate * step.gradient / (Sqrt(squares) + epsilon), squares};
  });
}

Lowering ReadAdam(NodeReader& node) {
  const double alpha = node.Float("alpha", 0.9F);
  const double beta = node.Float("beta", 0.999F);
  const double epsilon = node.Float("epsilon", 1e-6F);
  const double shrinking = node.Float("norm_coefficient_post", 0);
  return ForEachWeight(node, 2, [=](const Step& step) {
    const Value correction = Sqrt(1 - Pow(beta, step.count)) / (1 - Pow(alpha, step.count));
    const Value rate =
        step.Narrowed(Select(Less(0.0, step.count), step.rate * correction, step.rate));
    const Value mean = alpha * step.moments[0] + (1 - alpha) * step.gradient;
    const Value squares = beta * step.moments[1] + (1 - beta) * (step.gradient * step.gradient);
    const Value moved = step.weight - rate * mean / (Sqrt(squares) + epsilon);
    return Values{(1 - shrinking) * moved, mean, squares};
  });
}

Lowering ReadMomentum(NodeReader& node) {
  const double alpha = node.Required<float>("alpha");
  const double beta = node.Required<float>("beta");
  const bool nesterov = node.Choice("mode", {"standard", "nesterov"}) == "nesterov";
  return ForEachWeight(node, 1, [=](const Step& step) {
    const Value taken = Select(Less(0.0, step.count), beta * step.gradient, step.gradient);
    const Value velocity = alpha * step.moments[0] + taken;
    const Value direction = nesterov ? step.gradient + alpha * velocity : velocity;
    return Values{step.weight - step.Narrowed(step.rate) * direction, velocity};
  });
}

Operator Optimizer(absl::string_view name, Lowering (*read)(NodeReader&)) {
  return {.domain = kTrainingDomain,
          .name = name,
          .read = read,
          .inputs = {5, Arity::kVariadic},
          .outputs = {2, Arity::kVariadic},
          .fixed_inputs = {0}};
}

}  // namespace

std::vector<Operator> OptimizerOperators() {
  return {Optimizer("Adagrad", ReadAdagrad), Optimizer("Adam", ReadAdam),
          Optimizer("Momentum", ReadMomentum)};
}

}  // namespace gradwire
