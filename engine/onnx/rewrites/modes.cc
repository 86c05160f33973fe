#include "engine/onnx/rewrites/modes.h"

#include <map>

#include "absl/container/flat_hash_set.h"
#include "engine/onnx/operators/batch_normalization.h"
#include "engine/onnx/walk.h"

namespace gradwire {
namespace {

constexpr size_t kDropoutMode = 2;  // Among its inputs.
constexpr size_t kRunningMean = 3;  // Among BatchNormalization's. The variance follows.

using TrueNames = absl::flat_hash_set<std::string>;

// The tensors that are the constant `true`.
TrueNames FindTruths(const OnnxGraph& graph) {
  const auto is_true = [](const Tensor& tensor) {
    return tensor.dtype() == DType::kBool && tensor.size() == 1 && tensor.values<bool>()[0];
  };
  TrueNames truths;
  for (const Initializer& each : graph.initializers) {
    if (is_true(each.tensor)) truths.insert(each.name);
  }
  ForEachNode(graph, [&](const OnnxNode& node) {
    if (node.outputs.empty()) return;
    const auto value = node.attributes.find("value");
    if (node.op->name == "Constant" && value != node.attributes.end()) {
      const Tensor* tensor = std::get_if<Tensor>(&value->second);
      if (tensor != nullptr && is_true(*tensor)) truths.insert(node.outputs[0]);
    } else if (node.op->name == "Identity" && node.inputs.size() == 1) {
      if (truths.contains(node.inputs[0])) truths.insert(node.outputs[0]);
    }
  });
  return truths;
}

bool AlwaysDrops(const OnnxNode& node, const TrueNames& truths) {
  return node.op->name == "Dropout" && truths.contains(node.inputs[kDropoutMode]);
}

bool UsesBatchStatistics(const OnnxNode& node) {
  if (node.op->name != "BatchNormalization" || node.inputs.size() != kRunningMean + 2) return false;
  NodeReader reader(node);
  return ReadTrainingMode(reader);
}

// Gives the name of what a tensor is a copy or a cast of, or else its own.
class Originals {
 public:
  explicit Originals(const OnnxGraph& graph) {
    ForEachNode(graph, [&](const OnnxNode& node) {
      const bool copies = node.op->name == "Cast" || node.op->name == "Identity";
      if (copies && node.inputs.size() == 1 && node.outputs.size() == 1) {
        names_[node.outputs[0]] = (*this)(node.inputs[0]);
      }
    });
  }

  std::string operator()(const std::string& name) const {
    const auto found = names_.find(name);
    return found != names_.end() ? found->second : name;
  }

 private:
  std::map<std::string, std::string> names_;
};

}  // namespace

TrainingMode FindTrainingMode(const OnnxGraph& graph) {
  const TrueNames truths = FindTruths(graph);
  TrainingMode mode;
  ForEachNode(graph, [&](const OnnxNode& node) {
    mode.batch_normalizations += UsesBatchStatistics(node) ? 1 : 0;
    mode.dropouts += AlwaysDrops(node, truths) ? 1 : 0;
  });
  return mode;
}

std::vector<RunningStatistic> AddStatistics(OnnxGraph& graph, absl::Span<const WeightSpec> weights,
                                            UniqueNames& names) {
  // A layer that is called twice updates its statistics twice. Empty if it cannot.
  std::map<std::string, std::string> latest;
  // A graph of mixed precision casts its statistics on their way in.
  const Originals original(graph);
  std::vector<OnnxNode> added;
  for (const OnnxNode& node : graph.nodes) {
    if (!UsesBatchStatistics(node)) continue;
    OnnxNode& update = added.emplace_back(OnnxNode{&kRunningStatistics, node.opset, node.label});
    if (const auto momentum = node.attributes.find("momentum"); momentum != node.attributes.end()) {
      update.attributes.insert(*momentum);
    }
    update.inputs = {node.inputs[0]};
    for (const std::string& name : absl::MakeConstSpan(node.inputs).subspan(kRunningMean)) {
      std::string& current = latest.try_emplace(original(name), original(name)).first->second;
      update.inputs.push_back(current);
      current = update.outputs.emplace_back(names.Fresh("gradwire:statistic"));
    }
  }
  for (const OnnxNode& outer : graph.nodes) {
    for (const OnnxGraph* inner : SubgraphsOf(outer)) {
      ForEachNode(*inner, [&](const OnnxNode& node) {
        if (!UsesBatchStatistics(node)) return;
        for (const size_t i : {kRunningMean, kRunningMean + 1})
          latest[original(node.inputs[i])] = "";
      });
    }
  }
  graph.nodes.append_range(added);
  std::vector<RunningStatistic> statistics;
  for (int32_t i = 0; i < std::ssize(weights); ++i) {
    const auto next = latest.find(weights[i].name);
    if (next != latest.end()) statistics.push_back({i, next->second});
  }
  return statistics;
}

absl::Status LeaveTrainingMode(OnnxGraph& graph) {
  const TrueNames truths = FindTruths(graph);
  return RewriteNodes(graph, [&](OnnxNode node, std::vector<OnnxNode>& nodes) {
    if (AlwaysDrops(node, truths)) node.inputs[kDropoutMode].clear();
    if (UsesBatchStatistics(node)) {
      // Its further outputs are means and variances in turn, which now stay as they are.
      for (size_t i = 1; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        nodes.push_back({FindOperator("", "Identity"),
                         node.opset,
                         node.label,
                         {node.inputs[kRunningMean + (i - 1) % 2]},
                         {node.outputs[i]}});
      }
      node.outputs.resize(1);
      node.attributes.erase("training_mode");
    }
    if (node.op != &kRunningStatistics) nodes.push_back(std::move(node));
    return absl::OkStatus();
  });
}

}  // namespace gradwire
