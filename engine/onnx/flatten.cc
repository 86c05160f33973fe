#include "engine/onnx/flatten.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "engine/onnx/operator.h"
#include "engine/onnx/scope.h"
#include "engine/onnx/walk.h"

namespace gradwire {
namespace {

constexpr int kMaxCallDepth = 64;

using NameSet = absl::flat_hash_set<absl::string_view>;
using Nodes = std::vector<OnnxNode>;

// A rule may call anything that led to it, since it does not apply within itself.
bool WouldRecurse(const Scope& scope, const OnnxFunction& function) {
  for (const Call* call = scope.call(); call != nullptr; call = call->caller.call()) {
    if (&call->function == &function) return true;
    if (call->is_rule()) break;
  }
  return false;
}

bool IsWithin(const Scope& scope, const OnnxFunction& function) {
  for (const Call* call = scope.call(); call != nullptr; call = call->caller.call()) {
    if (&call->function == &function) return true;
  }
  return false;
}

absl::Status CheckCall(const OnnxNode& node, const OnnxFunction& function) {
  const OnnxGraph& body = function.body;
  if (node.inputs.size() > body.inputs.size() || node.outputs.size() > body.outputs.size()) {
    return InvalidArgument("it has ", node.inputs.size(), " inputs and ", node.outputs.size(),
                           " outputs, but the function has ", body.inputs.size(), " and ",
                           body.outputs.size());
  }
  for (const auto& [name, value] : node.attributes) {
    if (function.attribute_names.contains(name)) continue;
    return InvalidArgument("the function has no attribute '", name, "'");
  }
  return absl::OkStatus();
}

OnnxNode Identity(std::string label, std::string input, std::string output) {
  return {.op = FindOperator("", "Identity"),
          .label = std::move(label),
          .inputs = {std::move(input)},
          .outputs = {std::move(output)}};
}

class Flattener {
 public:
  Flattener(const ModelFile& file, UniqueNames& names, ExpansionBudget& budget)
      : file_(file), names_(names), budget_(budget) {}

  absl::StatusOr<OnnxGraph> Run() {
    GW_ASSIGN_OR_RETURN(OnnxGraph graph, CopyGraph(file_, Scope(nullptr, nullptr)));
    graph.initializers = std::move(initializers_);
    graph.sparse_initializers = std::move(sparse_initializers_);
    return graph;
  }

 private:
  // Outside functions, the size of the file is limit enough.
  absl::Status Spend(size_t bytes) {
    return call_depth_ > 0 ? budget_.Spend(bytes) : absl::OkStatus();
  }
  absl::Status SpendOnName(absl::string_view name, absl::string_view unique) {
    return Spend(ExpansionBudget::kNameBytes + std::max(name.size(), unique.size()));
  }

  absl::StatusOr<std::string> Define(Scope& scope, const std::string& name, bool ready) {
    std::string unique = names_.Fresh(scope.call() != nullptr ? scope.call()->prefix + name : name);
    GW_RETURN_IF_ERROR(SpendOnName(name, unique));
    GW_RETURN_IF_ERROR(scope.Declare(name, unique, ready));
    return unique;
  }

  // An initializer inside a function is one weight, however often the function is called.
  template <typename T>
  absl::Status Hoist(const std::vector<T>& sources, Scope& scope, std::vector<T>& hoisted) {
    for (const T& source : sources) {
      std::string& unique = hoisted_names_[&source];
      if (unique.empty()) hoisted.emplace_back(source).name = unique = names_.Fresh(source.name);
      GW_RETURN_IF_ERROR(SpendOnName(source.name, unique));
      GW_RETURN_IF_ERROR(scope.Declare(source.name, unique, true));
    }
    return absl::OkStatus();
  }

  absl::Status Rename(std::string& name, const Scope& scope, absl::string_view reader) {
    const std::string* unique = name.empty() ? &name : scope.Find(name);
    if (unique == nullptr) {
      return InvalidArgument(reader, " reads '", name, "', which nothing defines");
    }
    GW_RETURN_IF_ERROR(SpendOnName(name, *unique));
    name = *unique;
    return absl::OkStatus();
  }

  absl::StatusOr<OnnxGraph> CopyGraph(const OnnxGraph& source, Scope scope) {
    OnnxGraph graph{.inputs = source.inputs, .outputs = source.outputs};
    for (size_t i = 0; i < source.inputs.size(); ++i) {
      GW_ASSIGN_OR_RETURN(graph.inputs[i].name, Define(scope, source.inputs[i].name, true));
    }
    GW_RETURN_IF_ERROR(Hoist(source.initializers, scope, initializers_));
    GW_RETURN_IF_ERROR(Hoist(source.sparse_initializers, scope, sparse_initializers_));
    GW_ASSIGN_OR_RETURN(Strings results, AddBody(source, scope, graph.nodes));
    for (size_t i = 0; i < results.size(); ++i) graph.outputs[i].name = std::move(results[i]);
    for (const auto* specs : {&graph.inputs, &graph.outputs}) {
      for (const TensorSpec& spec : *specs) {
        GW_RETURN_IF_ERROR(Spend(sizeof(spec) + ToString(spec).size()));
      }
    }
    return graph;
  }

  // Returns the names of its outputs.
  absl::StatusOr<Strings> AddBody(const OnnxGraph& body, Scope& scope, Nodes& nodes) {
    for (const OnnxNode& node : body.nodes) {
      for (const std::string& name : node.outputs) {
        GW_RETURN_IF_ERROR(name.empty() ? SpendOnName("", "")
                                        : Define(scope, name, false).status());
      }
    }
    for (const OnnxNode& node : body.nodes) GW_RETURN_IF_ERROR(AddNode(node, scope, nodes));
    Strings results;
    for (const TensorSpec& output : body.outputs) {
      const std::string* unique = scope.Find(output.name);
      if (unique == nullptr || unique->empty()) {
        return InvalidArgument("nothing defines output '", output.name, "'",
                               scope.call() != nullptr ? " in " + scope.call()->label : "");
      }
      GW_RETURN_IF_ERROR(SpendOnName(output.name, *unique));
      results.push_back(*unique);
    }
    return results;
  }

  absl::Status AddNode(const OnnxNode& source, Scope& scope, Nodes& nodes) {
    OnnxNode node{
        .op = source.op, .opset = source.opset, .label = source.label, .inputs = source.inputs};
    if (scope.call() != nullptr) absl::StrAppend(&node.label, " in ", scope.call()->label);
    GW_RETURN_IF_ERROR(Spend(ExpansionBudget::kNodeBytes + node.label.size()));
    for (std::string& name : node.inputs) GW_RETURN_IF_ERROR(Rename(name, scope, node.label));
    Strings results;
    if (source.op->structure == Structure::kCall) {
      GW_ASSIGN_OR_RETURN(results, Inline(source, scope, node, nodes));
    } else {
      GW_RETURN_IF_ERROR(CopyAttributes(source, scope, node));
    }
    for (const std::string& name : source.outputs) {
      node.outputs.push_back(name.empty() ? name : scope.MakeReady(name));
    }
    if (node.op->structure != Structure::kCall) {
      nodes.push_back(std::move(node));
      return absl::OkStatus();
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      GW_RETURN_IF_ERROR(budget_.Spend(node.label.size()));
      nodes.push_back(Identity(node.label, results[i], node.outputs[i]));
    }
    return absl::OkStatus();
  }

  absl::Status CopyAttributes(const OnnxNode& source, const Scope& scope, OnnxNode& node) {
    for (const auto& [name, attribute] : source.attributes) {
      const auto [value, home] = scope.Bind(attribute);
      GW_RETURN_IF_ERROR(Spend(name.size() + BytesOf(value != nullptr ? *value : attribute)));
      if (value == nullptr) continue;
      Attribute& copy = node.attributes[name] = *value;
      if (const GraphPtr* graph = std::get_if<GraphPtr>(value)) {
        if (++nesting_ > kMaxNesting) return NestedTooDeep();
        absl::StatusOr<OnnxGraph> inner = CopyGraph(**graph, Scope(home, home->call()));
        --nesting_;
        if (absl::IsResourceExhausted(inner.status())) return inner.status();
        GW_RETURN_IF_ERROR(Within(inner.status(), source.label));
        copy = std::make_shared<OnnxGraph>(*std::move(inner));
      } else if (node.op->structure == Structure::kGradient) {
        GW_RETURN_IF_ERROR(RenameTensorsIn(copy, scope, node.label));
      }
    }
    return absl::OkStatus();
  }

  absl::Status RenameTensorsIn(Attribute& attribute, const Scope& scope, absl::string_view reader) {
    if (auto* name = std::get_if<std::string>(&attribute)) return Rename(*name, scope, reader);
    if (auto* list = std::get_if<Strings>(&attribute)) {
      for (std::string& name : *list) GW_RETURN_IF_ERROR(Rename(name, scope, reader));
    }
    return absl::OkStatus();
  }

  // Returns the function's results. If it has a custom rule, `node` becomes the one to attach that.
  absl::StatusOr<Strings> Inline(const OnnxNode& source, const Scope& caller, OnnxNode& node,
                                 Nodes& nodes) {
    const OnnxFunction& function = file_.functions[source.function];
    GW_RETURN_IF_ERROR(Within(CheckCall(source, function), node.label));
    if (WouldRecurse(caller, function)) {
      return InvalidArgument(node.label, ": function ", function.name, " is recursive");
    }
    if (++call_depth_ > kMaxCallDepth) {
      return absl::ResourceExhaustedError(
          absl::StrCat("function calls are nested more than ", kMaxCallDepth, " deep"));
    }
    const std::string prefix =
        absl::StrCat(caller.call() != nullptr ? caller.call()->prefix : "", source.call_name, "/");
    for (const auto& [name, value] : source.attributes) GW_RETURN_IF_ERROR(SpendOnName(name, ""));
    node.inputs.resize(function.body.inputs.size());
    GW_ASSIGN_OR_RETURN(
        Strings results,
        AddCall({function, source, caller, function, node.label, prefix}, node.inputs, nodes));
    if (function.backward && !IsWithin(caller, file_.functions[*function.backward])) {
      const Call rule{file_.functions[*function.backward],      source, caller, function,
                      "the backward function of " + node.label, prefix};
      GW_RETURN_IF_ERROR(AttachRule(rule, results, node));
    }
    --call_depth_;
    return results;
  }

  // The names that the Gradient nodes of a function take as independent.
  absl::StatusOr<NameSet> VariablesOf(const OnnxGraph& body, const Scope& scope) {
    NameSet variables;
    size_t work = 0;
    ForEachNode(body, [&](const OnnxNode& node) {
      work += 1 + node.attributes.size();
      if (node.op->structure != Structure::kGradient) return;
      for (const auto& [name, value] : node.attributes) {
        const Attribute* bound = scope.Bind(value).value;
        const auto* list = std::get_if<Strings>(bound);
        if (list == nullptr || !Spend(BytesOf(*bound)).ok()) continue;
        variables.insert(list->begin(), list->end());
      }
    });
    GW_RETURN_IF_ERROR(Spend(work));  // It fails if any spending has.
    return variables;
  }

  absl::StatusOr<Strings> AddCall(const Call& call, const Strings& arguments, Nodes& nodes) {
    const OnnxGraph& body = call.function.body;
    Scope scope(nullptr, &call);
    GW_ASSIGN_OR_RETURN(const NameSet variables, VariablesOf(body, scope));
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::string& name = body.inputs[i].name;
      GW_RETURN_IF_ERROR(SpendOnName(name, arguments[i]));
      if (arguments[i].empty() || !variables.contains(name)) {
        GW_RETURN_IF_ERROR(scope.Declare(name, arguments[i], true));
        continue;
      }
      // A copy is independent of the other arguments, however the caller came by them.
      GW_ASSIGN_OR_RETURN(std::string copy, Define(scope, name, true));
      GW_RETURN_IF_ERROR(Spend(ExpansionBudget::kNodeBytes + call.label.size()));
      nodes.push_back(Identity(call.label, arguments[i], std::move(copy)));
    }
    return AddBody(body, scope, nodes);
  }

  // An input that the call leaves out is left out of the rule too, and so is its cotangent.
  absl::Status AttachRule(const Call& rule, const Strings& results, OnnxNode& node) {
    const OnnxGraph& body = rule.function.body;
    const size_t inputs = node.inputs.size();
    if (body.inputs.size() != inputs + results.size() || body.outputs.size() != inputs) {
      return InvalidArgument(rule.label, " must have ", inputs + results.size(), " inputs and ",
                             inputs, " outputs, not ", body.inputs.size(), " and ",
                             body.outputs.size());
    }
    node.inputs.insert(node.inputs.end(), results.begin(), results.end());
    const auto backward = std::make_shared<OnnxGraph>();
    Strings arguments(node.inputs.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (node.inputs[i].empty()) continue;
      arguments[i] = names_.Fresh(rule.prefix + body.inputs[i].name);
      GW_RETURN_IF_ERROR(SpendOnName("", arguments[i]));
      backward->inputs.push_back({arguments[i]});
    }
    GW_ASSIGN_OR_RETURN(const Strings cotangents, AddCall(rule, arguments, backward->nodes));
    for (size_t i = 0; i < inputs; ++i) {
      if (!arguments[i].empty()) backward->outputs.push_back({cotangents[i]});
    }
    std::erase(node.inputs, "");
    node.op = &OperatorFor(Structure::kCustomRule);
    node.attributes["backward"] = backward;
    return absl::OkStatus();
  }

  const ModelFile& file_;
  UniqueNames& names_;
  ExpansionBudget& budget_;
  int nesting_ = 0;
  int call_depth_ = 0;
  std::vector<Initializer> initializers_;
  std::vector<SparseInitializer> sparse_initializers_;
  absl::flat_hash_map<const void*, std::string> hoisted_names_;
};

}  // namespace

absl::StatusOr<OnnxGraph> Flatten(const ModelFile& file, UniqueNames& names,
                                  ExpansionBudget& budget) {
  return Flattener(file, names, budget).Run();
}

}  // namespace gradwire
