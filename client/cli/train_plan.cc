#include "client/cli/train_plan.h"

#include "client/cli/data/text.h"
#include "client/cli/graph_slots.h"

namespace gradwire::cli {
namespace {

// The settings that nothing has taken yet.
class Settings {
 public:
  explicit Settings(std::map<std::string, std::vector<double>> given) : left_(std::move(given)) {}

  // Leaves `field` as it is unless the option was given.
  template <typename T>
  void Take(const std::string& option, T& field) {
    const auto entry = left_.extract(option);
    if (entry.empty()) return;
    if constexpr (std::is_same_v<T, bool>) {
      field = true;
    } else if constexpr (std::is_same_v<T, std::vector<double>>) {
      field = entry.mapped();
    } else if constexpr (std::is_same_v<T, double>) {
      field = entry.mapped()[0];
    } else {
      const double number = entry.mapped()[0];
      if (!NumberRange(client::DType::kInt64).Holds(number))
        throw BadUsage("{}: expected a whole number, got {}", option, number);
      field = static_cast<int64_t>(number);
    }
  }

  void RequireAllTaken() const {
    if (left_.empty()) return;
    throw BadUsage("{} does not apply with this --loss, --optimizer, --schedule and --patience",
                   left_.begin()->first);
  }

 private:
  std::map<std::string, std::vector<double>> left_;
};

client::Loss LossOf(const std::string& kind, const std::string& prediction, Slot& target,
                    Settings& settings) {
  if (kind == "mse") return client::MeanSquaredError{prediction, target.name};
  if (kind == "l1") return client::L1{prediction, target.name};
  if (kind == "huber") {
    client::Huber loss{prediction, target.name};
    settings.Take("--huber-delta", loss.delta);
    return loss;
  }
  if (kind == "binary-cross-entropy") {
    client::BinaryCrossEntropy loss{prediction, target.name};
    settings.Take("--positive-weights", loss.positive_weights);
    return loss;
  }
  client::CrossEntropy loss{prediction, target.name};
  settings.Take("--class-weights", loss.class_weights);
  settings.Take("--ignored-label", loss.ignored_label);
  settings.Take("--smoothing", loss.smoothing);
  settings.Take("--class-axis", loss.class_axis);
  target.class_axis = loss.class_axis;
  return loss;
}

client::Optimizer OptimizerOf(const std::string& kind, Settings& settings) {
  const auto configure = [&](auto rule) -> client::Optimizer {
    settings.Take("--lr", rule.learning_rate);
    settings.Take("--weight-decay", rule.weight_decay);
    if constexpr (requires { rule.beta1; }) settings.Take("--beta1", rule.beta1);
    if constexpr (requires { rule.beta2; }) settings.Take("--beta2", rule.beta2);
    if constexpr (requires { rule.epsilon; }) settings.Take("--epsilon", rule.epsilon);
    if constexpr (requires { rule.momentum; }) settings.Take("--momentum", rule.momentum);
    if constexpr (requires { rule.nesterov; }) settings.Take("--nesterov", rule.nesterov);
    if constexpr (requires { rule.alpha; }) settings.Take("--alpha", rule.alpha);
    if constexpr (requires { rule.centered; }) settings.Take("--centered", rule.centered);
    if constexpr (requires { rule.learning_rate_decay; })
      settings.Take("--lr-decay", rule.learning_rate_decay);
    return rule;
  };
  if (kind == "sgd") return configure(client::Sgd());
  if (kind == "adamw") return configure(client::AdamW());
  if (kind == "rmsprop") return configure(client::RmsProp());
  if (kind == "adagrad") return configure(client::Adagrad());
  return configure(client::Adam());
}

void SetDecay(const std::string& kind, Settings& settings, client::Schedule& schedule) {
  if (kind == "cosine") {
    settings.Take("--total-steps", schedule.decay.emplace<client::Cosine>().total_steps);
  } else if (kind == "step") {
    auto& step = schedule.decay.emplace<client::StepDecay>();
    settings.Take("--step-every", step.every);
    settings.Take("--step-factor", step.factor);
  }
}

}  // namespace

TrainPlan PlanTraining(const TrainArguments& arguments, const client::GraphInfo& graph) {
  TrainPlan plan{.options = arguments.options};
  client::TrainOptions& options = plan.options;
  Settings settings(arguments.settings);
  if (!arguments.loss.empty()) {
    const std::string prediction = ChosenOutput(graph, arguments.prediction, "--prediction");
    Slot target = SlotOf(graph, prediction);
    const bool classifies = arguments.loss.ends_with("cross-entropy");
    target.name = !arguments.target.empty() ? arguments.target : classifies ? "label" : "target";
    options.loss = LossOf(arguments.loss, prediction, target, settings);
    plan.target = std::move(target);
  } else if (!arguments.loss_tensor.empty()) {
    options.loss = arguments.loss_tensor;
  } else {
    throw BadUsage("train needs --loss or --loss-tensor");
  }
  options.optimizer = OptimizerOf(arguments.optimizer, settings);
  SetDecay(arguments.schedule, settings, options.schedule);
  if (arguments.settings.contains("--patience")) {
    client::EarlyStopping& stopping = options.early_stopping.emplace();
    settings.Take("--patience", stopping.patience);
    settings.Take("--min-delta", stopping.min_delta);
  }
  settings.RequireAllTaken();

  for (const std::string& tie : arguments.ties) {
    const size_t equals = tie.find('=');
    if (equals == std::string::npos)
      throw BadUsage("--tie: expected LEADER=FOLLOWER, got {}", Quoted(tie));
    options.ties.push_back({tie.substr(0, equals), tie.substr(equals + 1)});
  }
  return plan;
}

}  // namespace gradwire::cli
