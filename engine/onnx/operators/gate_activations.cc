#include "engine/onnx/operators/gate_activations.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "engine/onnx/operators/common.h"

namespace gradwire {
namespace {

struct Function {
  absl::string_view name;
  size_t parameters = 0;  // None, alpha, or alpha and beta.
  std::array<float, 2> defaults = {};
  // For one that is not the ONNX operator of the same name.
  Value (*formula)(Value x, double alpha, double beta) = nullptr;
};

Value Affine(Value x, double alpha, double beta) { return alpha * x + beta; }
Value ScaledTanh(Value x, double alpha, double beta) {
  return alpha * Apply(Op::kTanh, {beta * x});
}
Value Thresholded(Value x, double alpha, double /*beta*/) {
  return Select(Less(x, alpha), ScalarLike(x, 0), x);
}

constexpr Function kFunctions[] = {
    {"Affine", 2, {1, 0}, Affine},
    {"Elu", 1, {1}},
    {"HardSigmoid", 2, {0.2F, 0.5F}},
    {"LeakyRelu", 1, {0.01F}},
    {"Relu"},
    {"ScaledTanh", 2, {1, 1}, ScaledTanh},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", 1, {1}, Thresholded},
};

GateActivation Bind(const Function& function, std::array<float, 2> values, int64_t opset) {
  if (function.formula != nullptr) {
    return [&function, values](Value x) { return function.formula(x, values[0], values[1]); };
  }
  OnnxNode node{.op = FindOperator("", function.name), .opset = opset, .inputs = {"x"}};
  if (function.parameters > 0) node.attributes["alpha"] = values[0];
  if (function.parameters > 1) node.attributes["beta"] = values[1];
  NodeReader reader(node);
  return [lower = node.op->read(reader)](Value x) {
    return std::get<Value>(lower({x.builder(), {x}, {}}));
  };
}

}  // namespace

std::vector<GateActivation> ReadGateActivations(NodeReader& node, const Strings& defaults,
                                                size_t directions) {
  const size_t count = defaults.size() * directions;
  const std::optional<Strings> stated = node.Optional<Strings>("activations");
  // Only the functions that have a parameter take one from its list.
  const std::array lists = {node.Optional<std::vector<float>>("activation_alpha"),
                            node.Optional<std::vector<float>>("activation_beta")};
  std::array<size_t, 2> taken = {};
  // RNN's own default names both directions, whether or not it has two.
  if (stated && stated->size() != count && stated->size() != 2 * defaults.size()) {
    node.Invalid("attribute 'activations' must have ", count, " elements, not ", stated->size());
    return {};
  }
  std::vector<GateActivation> activations;
  for (size_t i = 0; i < count; ++i) {
    const std::string& name = stated ? (*stated)[i] : defaults[i % defaults.size()];
    const auto* const function = std::ranges::find_if(
        kFunctions, [&](const Function& each) { return absl::EqualsIgnoreCase(each.name, name); });
    if (function == std::end(kFunctions)) {
      node.Invalid("'", absl::CHexEscape(name), "' is not an activation of a recurrent layer");
      return {};
    }
    std::array<float, 2> values = function->defaults;
    for (size_t p = 0; p < function->parameters; ++p) {
      const auto& list = lists[p];
      if (list && taken[p] < list->size()) values[p] = (*list)[taken[p]++];
    }
    activations.push_back(Bind(*function, values, node.opset()));
  }
  return activations;
}

}  // namespace gradwire
