#include "engine/onnx/unmerge.h"

#include <algorithm>
#include <array>
#include <deque>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "engine/onnx/operator.h"
#include "engine/onnx/pytorch_marks.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

using Names = std::vector<absl::string_view>;
using NameSet = absl::flat_hash_set<absl::string_view>;

// The exporter merges no larger initializer.
constexpr int64_t kMaxMergedElements = 1024;

struct Call : TorchCall {
  std::vector<OnnxNode*> nodes;
};

// An input of a node that is an initializer.
struct Slot {
  OnnxNode* node;
  size_t position;
  Initializer* initializer;

  bool operator==(const Slot&) const = default;
};

// What a slot held before merging.
struct Source {
  absl::string_view kind;
  std::string name;  // Empty for a number that no tensor of the module went into.
};

// Whether a result such as "ones_2" is made from a shape and numbers alone.
bool IsMadeFromNothing(absl::string_view result) {
  constexpr std::array<absl::string_view, 8> kMakers = {
      "arange", "empty", "eye", "full", "linspace", "ones", "scalar_tensor", "zeros"};
  absl::ConsumePrefix(&result, "new_");
  return std::ranges::any_of(
      kMakers, [&](absl::string_view maker) { return absl::StartsWith(result, maker); });
}

// A call's own integers and scalars, such as an epsilon, stand among its arguments. This drops the
// former and then the latter, as long as there are too many slots.
void DropOwnNumbers(std::vector<Slot>& slots, size_t arguments) {
  if (slots.size() > arguments) {
    std::erase_if(slots,
                  [](const Slot& slot) { return !IsFloat(slot.initializer->tensor.dtype()); });
  }
  if (slots.size() > arguments) {
    std::erase_if(slots, [](const Slot& slot) { return slot.initializer->tensor.rank() == 0; });
  }
}

// The current exporter keeps one of several small initializers that are equal, and drops a Gemm's
// bias of zeros. Each node still records the PyTorch call that it came from, with the parameters
// that the call took. Tied parameters have one name in all their calls, so they stay one. An input
// whose call cannot be matched with the node is left as it is.
class Unmerger {
 public:
  explicit Unmerger(ModelFile& file)
      : file_(file), tensors_(ModuleTensorsOf(file)), from_parameters_(FoldedFromParameters(file)) {
    for (Initializer& initializer : file.initializers) {
      initializers_[initializer.name] = &initializer;
      bias_budget_ += initializer.tensor.size();
    }
    for (const TensorSpec& input : file.inputs) computed_.insert(input.name);
    for (OnnxNode& node : file.nodes) {
      computed_.insert(node.outputs.begin(), node.outputs.end());
      TorchCall call = CallOf(node);
      if (call.name.empty()) continue;
      const auto [entry, is_new] = call_index_.try_emplace(call.name, calls_.size());
      if (is_new) calls_.push_back({std::move(call), {}});
      calls_[entry->second].nodes.push_back(&node);
    }
    FindUnnamedParameters();
  }

  absl::Status Run() && {
    if (tensors_.empty()) return absl::OkStatus();
    for (const Call& call : calls_) {
      GW_RETURN_IF_ERROR(RestoreBias(call));
      Separate(call);
    }
    std::ranges::move(added_, std::back_inserter(file_.initializers));
    return absl::OkStatus();
  }

 private:
  const ModuleTensor* FindTensor(absl::string_view argument) const {
    const auto entry = tensors_.find(argument);
    return entry == tensors_.end() ? nullptr : &entry->second;
  }

  Initializer* FindInitializer(absl::string_view name) const {
    const auto entry = initializers_.find(name);
    return entry == initializers_.end() ? nullptr : entry->second;
  }

  const std::string& Add(std::string name, absl::string_view kind, Tensor tensor) {
    // A parameter may be there already in another shape, or be called what a node's output is.
    if (initializers_.contains(name) || computed_.contains(name))
      absl::StrAppend(&name, ".", added_.size());
    Initializer& added = added_.emplace_back(
        Initializer{std::move(name), std::move(tensor), {{kKindKey, std::string(kind)}}});
    initializers_[added.name] = &added;
    return added.name;
  }

  // A parameter that was folded, as in `1 + weight`, and then merged is named nowhere but in the
  // signature.
  void FindUnnamedParameters() {
    NameSet named;
    for (const Initializer& initializer : file_.initializers) {
      named.insert(initializer.name);
      for (const absl::string_view source : FoldedFrom(initializer)) named.insert(source);
    }
    for (const Call& call : calls_) {
      for (const absl::string_view argument : call.arguments) {
        if (const ModuleTensor* tensor = FindTensor(argument)) named.insert(tensor->name);
      }
    }
    for (const auto& [argument, tensor] : tensors_) {
      if (tensor.kind != kParameterKind || named.contains(tensor.name)) continue;
      const size_t dot = tensor.name.rfind('.');
      unnamed_[tensor.name.substr(0, dot == absl::string_view::npos ? 0 : dot)].push_back(
          tensor.name);
    }
  }

  absl::Status RestoreBias(const Call& call) {
    OnnxNode& node = *call.nodes.back();
    if (node.op->name != "Gemm" || node.inputs.size() != 2 || call.arguments.size() != 3 ||
        (call.op != "linear" && call.op != "addmm")) {
      return absl::OkStatus();
    }
    const ModuleTensor* bias = FindTensor(call.arguments[call.op == "linear" ? 2 : 0]);
    const Initializer* matrix = FindInitializer(node.inputs[1]);
    if (bias == nullptr || matrix == nullptr || matrix->tensor.rank() != 2) return absl::OkStatus();
    const Initializer* existing = FindInitializer(bias->name);
    std::string& name = copies_[{nullptr, std::string(bias->name)}];
    if (name.empty() && existing != nullptr) name = existing->name;
    if (name.empty()) {
      const int64_t size = matrix->tensor.shape()[NodeReader(node).Flag("transB", false) ? 0 : 1];
      if (size > kMaxMergedElements) bias_budget_ -= size;
      if (bias_budget_ < 0)
        return InvalidArgument(
            "the biases that the metadata names are larger than all the matrices");
      GW_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Zeros({matrix->tensor.dtype(), {size}}));
      zeros.buffer().Seal();
      name = Add(std::string(bias->name), bias->kind, std::move(zeros));
    }
    node.inputs.push_back(name);
    return absl::OkStatus();
  }

  // The arguments that are not computed at run time, in the order in which the nodes take them.
  Names StoredArguments(const Call& call) const {
    NameSet inner;
    NameSet run_time_inputs;
    for (const OnnxNode* node : call.nodes) {
      for (const std::string& input : node->inputs) {
        if (input.empty() || inner.contains(input) || initializers_.contains(input)) continue;
        run_time_inputs.insert(input);
      }
      inner.insert(node->outputs.begin(), node->outputs.end());
    }
    NameSet results;
    for (const absl::string_view argument : call.arguments) {
      if (!tensors_.contains(argument)) results.insert(argument);
    }
    // A result with no node was either folded, or passed through, as that of Dropout is.
    const bool some_folded = results.size() > run_time_inputs.size();
    Names stored = call.arguments;
    if (call.op == "addmm" && !stored.empty()) std::ranges::rotate(stored, stored.begin() + 1);
    std::erase_if(stored, [&](absl::string_view argument) {
      if (tensors_.contains(argument) || initializers_.contains(argument)) return false;
      return !some_folded || call_index_.contains(argument) || run_time_inputs.contains(argument);
    });
    return stored;
  }

  std::vector<Slot> SlotsOf(const Call& call) const {
    std::vector<Slot> slots;
    for (OnnxNode* node : call.nodes) {
      for (size_t position = 0; position < node->inputs.size(); ++position) {
        Initializer* initializer = FindInitializer(node->inputs[position]);
        if (initializer != nullptr) slots.push_back({node, position, initializer});
      }
    }
    return slots;
  }

  void Separate(const Call& call) {
    Names arguments = StoredArguments(call);
    const std::vector<Slot> all = SlotsOf(call);
    std::vector<Slot> slots = arguments.empty() ? std::vector<Slot>() : all;
    DropOwnNumbers(slots, arguments.size());
    // A layer's second call shares the node that transposes its matrix, which leaves it the bias.
    if (call.op == "linear" && slots.size() == 1 && arguments.size() == 2 &&
        slots[0].node->op->name == "Add") {
      arguments.erase(arguments.begin());
    }
    if (slots.size() != arguments.size()) return;
    size_t next = 0;
    for (const Slot& slot : all) {
      if (next == slots.size() || slot != slots[next]) {
        Assign(slot, Source{kConstantKind, ""});
      } else {
        Assign(slot, SourceOf(call, arguments[next++], slot));
      }
    }
  }

  std::optional<Source> SourceOf(const Call& call, absl::string_view argument,
                                 const Slot& slot) const {
    if (const ModuleTensor* tensor = FindTensor(argument)) {
      const bool transposed =
          call.op == "linear" && slot.node->op->name == "MatMul" && slot.position == 1;
      return Source{tensor->kind, absl::StrCat(tensor->name, transposed ? ".T" : "")};
    }
    if (IsMadeFromNothing(argument)) return Source{kConstantKind, ""};
    if (argument == slot.initializer->name) return std::nullopt;
    const auto parameters = unnamed_.find(call.module);
    if (parameters == unnamed_.end()) return std::nullopt;
    const Names& names = parameters->second;
    return Source{kParameterKind, absl::StrCat(names.size() == 1 ? names[0] : argument, ".folded")};
  }

  // Of equal initializers the exporter keeps a tensor of the module if there is one, and otherwise
  // the one that is used first. Every other source gets a copy.
  void Assign(const Slot& slot, const std::optional<Source>& source) {
    Initializer& kept = *slot.initializer;
    if (!IsFloat(kept.tensor.dtype()) || kept.tensor.size() > kMaxMergedElements) return;
    const bool has_own_name = !source || !KindOf(kept).empty();
    if (has_own_name) owners_.try_emplace(&kept, kept.name);
    if (!source) return;
    const bool may_own = source->kind == kParameterKind || !from_parameters_.contains(kept.name);
    if (may_own && owners_.try_emplace(&kept, source->name).second) {
      kept.metadata[kKindKey] = std::string(source->kind);
    }
    if (may_own && owners_.at(&kept) == source->name) return;
    std::string& copy = copies_[{&kept, source->name}];
    if (copy.empty()) {
      copy = Add(source->name.empty() ? kept.name + ".constant" : source->name, source->kind,
                 kept.tensor);
    }
    slot.node->inputs[slot.position] = copy;
  }

  ModelFile& file_;
  ModuleTensors tensors_;
  NameSet from_parameters_;
  NameSet computed_;  // And the inputs.
  std::vector<Call> calls_;
  absl::flat_hash_map<absl::string_view, size_t> call_index_;
  absl::flat_hash_map<absl::string_view, Names> unnamed_;  // By module.
  absl::flat_hash_map<absl::string_view, Initializer*> initializers_;
  std::deque<Initializer> added_;
  absl::flat_hash_map<const Initializer*, std::string> owners_;  // Names of sources.
  // By the initializer that a source was merged into, which is null for a dropped bias.
  absl::flat_hash_map<std::pair<const Initializer*, std::string>, std::string> copies_;
  // No real bias is larger than its matrix, so large ones together need no more than the file has.
  int64_t bias_budget_ = 0;
};

// The older exporter keeps one of several equal parameters, and makes each of the others an
// Identity of it.
void UnmergeIdentities(ModelFile& file) {
  absl::flat_hash_map<std::string, Tensor> originals;
  for (const Initializer& initializer : file.initializers) {
    originals[initializer.name] = initializer.tensor;
  }
  absl::flat_hash_set<absl::string_view> outputs;
  for (const TensorSpec& output : file.outputs) outputs.insert(output.name);

  std::erase_if(file.nodes, [&](const OnnxNode& node) {
    if (node.op->name != "Identity" || node.inputs.size() != 1 || node.outputs.size() != 1) {
      return false;
    }
    const auto original = originals.find(node.inputs[0]);
    // An Identity into an output is how a model returns one of its parameters.
    if (original == originals.end() || outputs.contains(node.outputs[0])) return false;
    file.initializers.push_back({node.outputs[0], original->second});
    return true;
  });
}

}  // namespace

absl::Status RestoreMergedInitializers(ModelFile& file) {
  if (HasMarks(file)) return Unmerger(file).Run();
  if (IsFromPyTorch(file)) UnmergeIdentities(file);
  return absl::OkStatus();
}

}  // namespace gradwire
