#include "engine/onnx/assemble.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "engine/graph/control.h"
#include "engine/graph/custom_rule.h"
#include "engine/onnx/operator.h"
#include "engine/onnx/walk.h"

namespace gradwire {
namespace {

using NameSet = absl::flat_hash_set<absl::string_view>;

// A node or graph, and how deep the subgraphs inside it go.
template <typename T>
struct Nested {
  T value;
  int depth = 0;
};
using Draft = Nested<GraphDefinition>;

void Append(Nested<Node> node, Draft& draft) {
  draft.value.nodes.push_back(std::move(node.value));
  draft.depth = std::max(draft.depth, node.depth);
}

Nested<Node> ControlNode(const OnnxNode& source, Strings inputs, Control control, int inner_depth) {
  return {{.label = source.label,
           .inputs = std::move(inputs),
           .outputs = source.outputs,
           .control = std::make_shared<const Control>(std::move(control))},
          inner_depth + 1};
}

// What a graph reads and does not define, in order of use.
Strings FreeNames(const GraphDefinition& graph) {
  NameSet seen = {""};
  for (const TensorSpec& input : graph.inputs) seen.insert(input.name);
  for (const Node& node : graph.nodes) seen.insert(node.outputs.begin(), node.outputs.end());
  Strings free;
  const auto read = [&](const std::string& name) {
    if (seen.insert(name).second) free.push_back(name);
  };
  for (const Node& node : graph.nodes) std::ranges::for_each(node.inputs, read);
  for (const TensorSpec& output : graph.outputs) read(output.name);
  return free;
}

class Assembler {
 public:
  Assembler(const OnnxGraph& graph, absl::Span<const NamedTensor> constants,
            ExpansionBudget& budget)
      : budget_(budget) {
    for (const NamedTensor& constant : constants) constants_[constant.name] = &constant;
    ForEachNode(graph, [&](const OnnxNode& node) {
      positions_.emplace(&node, positions_.size());
      for (const std::string& name : node.outputs) {
        if (!name.empty()) producers_[name] = &node;
      }
      if (node.op->structure != Structure::kGradient) return;
      for (const auto& [name, value] : node.attributes) {
        const auto* list = std::get_if<Strings>(&value);
        if (list != nullptr) variables_.insert(list->begin(), list->end());
      }
    });
  }

  absl::StatusOr<Draft> MakeDraft(const OnnxGraph& graph) {
    Draft draft{{.inputs = graph.inputs, .outputs = graph.outputs}};
    for (const OnnxNode& source : graph.nodes) {
      GW_ASSIGN_OR_RETURN(Nested<Node> node, Make(source));
      Append(std::move(node), draft);
    }
    return draft;
  }

 private:
  absl::StatusOr<Nested<Node>> Make(const OnnxNode& source) {
    if (source.op->structure != Structure::kNone) {
      GW_ASSIGN_OR_RETURN(const Nested<Node>* node, MakeOnce(source));
      return *node;
    }
    absl::StatusOr<Node> node = MakeNode(source);
    GW_RETURN_IF_ERROR(Within(node.status(), source.label));
    return Nested<Node>{*std::move(node)};
  }

  // Every Gradient that passes through a node with subgraphs shares them.
  absl::StatusOr<const Nested<Node>*> MakeOnce(const OnnxNode& source) {
    const auto [entry, is_new] = made_.try_emplace(&source);
    std::optional<Nested<Node>>& made = entry->second;
    if (made) return &*made;
    if (!is_new) return InvalidArgument("the graph has a cycle, through ", source.label);
    if (++in_progress_ > kMaxNesting) return NestedTooDeep();
    absl::StatusOr<Nested<Node>> node = MakeStructured(source);
    --in_progress_;
    if (absl::IsResourceExhausted(node.status())) return node.status();
    GW_RETURN_IF_ERROR(Within(node.status(), source.label));
    if (node->depth > kMaxNesting) return NestedTooDeep();
    return &made.emplace(*std::move(node));
  }

  absl::StatusOr<Nested<Node>> MakeStructured(const OnnxNode& source) {
    if (source.op->structure == Structure::kIf) return MakeIf(source);
    if (source.op->structure == Structure::kLoop) return MakeLoop(source);
    if (source.op->structure == Structure::kGradient) return MakeGradient(source);
    return MakeCustomRule(source);
  }

  // Gives the graph the outer constants that it reads, and returns the other outer names.
  absl::StatusOr<Strings> CopyConstants(GraphDefinition& graph) {
    Strings captured;
    std::vector<Node> nodes;
    for (std::string& name : FreeNames(graph)) {
      const auto constant = constants_.find(name);
      const OnnxNode* producer = ProducerOf(name);
      const bool varies = variables_.contains(name);
      if (!varies && constant != constants_.end()) {
        graph.constants.push_back(*constant->second);
      } else if (!varies && producer != nullptr && producer->op->name == "Constant") {
        GW_ASSIGN_OR_RETURN(nodes.emplace_back(), CopyOfConstant(*producer));
      } else {
        captured.push_back(std::move(name));
      }
    }
    // In front, they cost no segment of their own.
    graph.nodes.insert(graph.nodes.begin(), nodes.begin(), nodes.end());
    return captured;
  }

  // The copies share one tensor, even where the file gives a list of numbers.
  absl::StatusOr<Node> CopyOfConstant(const OnnxNode& source) {
    std::optional<Nested<Node>>& made = made_[&source];
    if (!made) {
      GW_ASSIGN_OR_RETURN(made, Make(source));
    }
    GW_RETURN_IF_ERROR(budget_.Spend(source.label.size()));
    return made->value;
  }

  // Each graph takes as further inputs what any of them captures, and so does the node.
  absl::StatusOr<std::vector<Subgraph>> Close(const std::vector<GraphDefinition*>& graphs,
                                              Strings& node_inputs) {
    Strings captured;
    absl::flat_hash_set<std::string> seen;
    for (GraphDefinition* graph : graphs) {
      GW_ASSIGN_OR_RETURN(const Strings names, CopyConstants(*graph));
      for (const std::string& name : names) {
        if (seen.insert(name).second) captured.push_back(name);
      }
    }
    node_inputs.append_range(captured);
    std::vector<Subgraph> closed;
    for (GraphDefinition* graph : graphs) {
      for (const std::string& name : captured) graph->inputs.push_back({name});
      GW_ASSIGN_OR_RETURN(closed.emplace_back(), Subgraph::Create(std::move(*graph)));
    }
    return closed;
  }

  absl::StatusOr<Nested<Node>> MakeIf(const OnnxNode& source) {
    NodeReader reader(source);
    const GraphPtr then_graph = reader.Graph("then_branch", 0, source.outputs.size());
    const GraphPtr else_graph = reader.Graph("else_branch", 0, source.outputs.size());
    GW_RETURN_IF_ERROR(CheckArity("input", source.inputs, {1}));
    GW_RETURN_IF_ERROR(reader.Finish());
    GW_ASSIGN_OR_RETURN(Draft then_draft, MakeDraft(*then_graph));
    GW_ASSIGN_OR_RETURN(Draft else_draft, MakeDraft(*else_graph));
    Strings inputs = source.inputs;
    GW_ASSIGN_OR_RETURN(const auto branches, Close({&then_draft.value, &else_draft.value}, inputs));
    return ControlNode(source, std::move(inputs), {If{branches[0], branches[1]}},
                       std::max(then_draft.depth, else_draft.depth));
  }

  absl::StatusOr<Nested<Node>> MakeLoop(const OnnxNode& source) {
    Strings inputs = source.inputs;
    inputs.resize(std::max<size_t>(inputs.size(), 2));
    const int carried = static_cast<int>(inputs.size()) - 2;
    if (const auto gap = std::find(inputs.begin() + 2, inputs.end(), ""); gap != inputs.end()) {
      return InvalidArgument("input ", gap - inputs.begin(), " is missing");
    }
    if (source.outputs.empty() || std::ssize(source.outputs) < carried) {
      return InvalidArgument("the number of outputs must be ", std::max(carried, 1),
                             " or more, not ", source.outputs.size());
    }
    NodeReader reader(source);
    const GraphPtr graph = reader.Graph("body", inputs.size(), 1 + source.outputs.size());
    GW_RETURN_IF_ERROR(reader.Finish());
    GW_ASSIGN_OR_RETURN(Draft draft, MakeDraft(*graph));
    GW_ASSIGN_OR_RETURN(const auto body, Close({&draft.value}, inputs));
    return ControlNode(source, std::move(inputs), {Loop{body[0], carried}}, draft.depth);
  }

  absl::StatusOr<Nested<Node>> MakeCustomRule(const OnnxNode& source) {
    GW_ASSIGN_OR_RETURN(Draft draft, MakeDraft(*SubgraphsOf(source)[0]));
    if (std::ranges::any_of(draft.value.nodes, [](const Node& node) { return !node.lower; })) {
      return absl::UnimplementedError(
          "a backward function with control flow or a Gradient node is not supported");
    }
    const size_t arguments = draft.value.outputs.size();
    Node node{.label = source.label, .inputs = source.inputs, .outputs = source.outputs};
    GW_ASSIGN_OR_RETURN(const auto closed, Close({&draft.value}, node.inputs));
    node.lower = [backward = closed[0], arguments](const NodeInputs& in) {
      const ValueSpan values = in.values;
      return WithBackward(backward, values.first(arguments), values.subspan(arguments));
    };
    return Nested<Node>{std::move(node), draft.depth + 1};
  }

  absl::StatusOr<Nested<Node>> MakeGradient(const OnnxNode& source) {
    NodeReader reader(source);
    auto variables = reader.Required<Strings>("xs");
    const int wanted = static_cast<int>(variables.size());
    const Strings zs = reader.Optional<Strings>("zs").value_or(Strings());
    variables.append_range(zs);
    const auto y = reader.Required<std::string>("y");
    GW_RETURN_IF_ERROR(reader.Finish());
    GW_RETURN_IF_ERROR(CheckArity("input", source.inputs, {static_cast<int>(variables.size())}));
    GW_RETURN_IF_ERROR(CheckArity("output", source.outputs, {0, wanted}));
    if (y.empty() || std::ranges::contains(variables, "")) {
      return InvalidArgument("'xs', 'zs' and 'y' must each name tensors that are given");
    }

    Draft draft{{.outputs = {{y}}}};
    for (const std::string& name : variables) draft.value.inputs.push_back({name});
    const NameSet cut(variables.begin(), variables.end());
    GW_ASSIGN_OR_RETURN(const std::vector<const OnnxNode*> between,
                        NodesBetween(variables, cut, y));
    for (const OnnxNode* inner : between) {
      GW_ASSIGN_OR_RETURN(Nested<Node> node, Make(*inner));
      for (std::string& name : node.value.outputs) {
        GW_RETURN_IF_ERROR(budget_.Spend(ExpansionBudget::kNameBytes + name.size()));
        if (cut.contains(name)) name.clear();
      }
      GW_RETURN_IF_ERROR(budget_.Spend(ExpansionBudget::kNodeBytes + inner->label.size()));
      for (const auto& [name, value] : inner->attributes) {
        GW_RETURN_IF_ERROR(budget_.Spend(BytesOf(value)));
      }
      Append(std::move(node), draft);
    }
    Strings inputs = source.inputs;
    GW_ASSIGN_OR_RETURN(const auto function, Close({&draft.value}, inputs));
    return ControlNode(source, std::move(inputs), {Gradient{function[0]}}, draft.depth);
  }

  // The nodes that `y` needs and that depend on the variables, in the file's order. Paths end at
  // `cut`, which is the set of those variables.
  absl::StatusOr<std::vector<const OnnxNode*>> NodesBetween(const Strings& variables,
                                                            const NameSet& cut,
                                                            absl::string_view y) {
    absl::flat_hash_map<absl::string_view, std::vector<const OnnxNode*>> readers;
    absl::flat_hash_set<const OnnxNode*> needed;
    std::vector<absl::string_view> pending = {y};
    while (!pending.empty()) {
      const OnnxNode* node = cut.contains(pending.back()) ? nullptr : ProducerOf(pending.back());
      pending.pop_back();
      if (node == nullptr || !needed.insert(node).second) continue;
      GW_ASSIGN_OR_RETURN(const Strings* inputs, AllInputsOf(*node));
      for (const std::string& name : *inputs) {
        GW_RETURN_IF_ERROR(budget_.Spend(ExpansionBudget::kNameBytes + name.size()));
        if (name.empty()) continue;
        readers[name].push_back(node);
        pending.emplace_back(name);
      }
    }
    std::vector<const OnnxNode*> between;
    pending.assign(variables.begin(), variables.end());
    while (!pending.empty()) {
      const std::vector<const OnnxNode*> next = std::move(readers[pending.back()]);
      pending.pop_back();
      for (const OnnxNode* node : next) {
        if (needed.erase(node) == 0) continue;
        between.push_back(node);
        pending.append_range(node->outputs);
      }
    }
    std::ranges::sort(between, {}, [&](const OnnxNode* node) { return positions_.at(node); });
    return between;
  }

  // With those that it captures.
  absl::StatusOr<const Strings*> AllInputsOf(const OnnxNode& source) {
    if (source.op->structure == Structure::kNone) return &source.inputs;
    GW_ASSIGN_OR_RETURN(const Nested<Node>* node, MakeOnce(source));
    return &node->value.inputs;
  }

  const OnnxNode* ProducerOf(absl::string_view name) const {
    const auto entry = producers_.find(name);
    return entry == producers_.end() ? nullptr : entry->second;
  }

  ExpansionBudget& budget_;
  absl::flat_hash_map<absl::string_view, const NamedTensor*> constants_;
  absl::flat_hash_map<absl::string_view, const OnnxNode*> producers_;
  absl::flat_hash_map<const OnnxNode*, size_t> positions_;
  NameSet variables_;  // Of any Gradient node. They vary even if they are constants.
  // Each is empty while it is under way.
  absl::node_hash_map<const OnnxNode*, std::optional<Nested<Node>>> made_;
  int in_progress_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Node>> AssembleNodes(const OnnxGraph& graph,
                                                absl::Span<const NamedTensor> constants,
                                                ExpansionBudget& budget) {
  GW_ASSIGN_OR_RETURN(Draft draft, Assembler(graph, constants, budget).MakeDraft(graph));
  return std::move(draft.value.nodes);
}

}  // namespace gradwire
