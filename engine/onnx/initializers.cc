#include "engine/onnx/initializers.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/onnx/operator.h"
#include "engine/onnx/pytorch_marks.h"

namespace gradwire {
namespace {

enum class Role : uint8_t { kConstant, kFrozen, kTrainable };

// "val_90": all that is left of the marks once a model has been through the text syntax.
bool HasGeneratedName(absl::string_view name) {
  return absl::ConsumePrefix(&name, "val_") && !name.empty() &&
         std::ranges::all_of(name, absl::ascii_isdigit);
}

// "coefficient1", "coef", "intercepts"
bool IsSklearnParameter(absl::string_view name) {
  return absl::StartsWith(name, "coef") || absl::StartsWith(name, "intercept");
}

// Zeros mixed with ones, or with numbers low enough to vanish in a softmax.
bool LooksLikeMask(const Tensor& tensor) {
  int64_t zeros = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double element = tensor.DoubleAt(i);
    if (element != 0 && element != 1 && element > -1e4) return false;
    zeros += element == 0 ? 1 : 0;
  }
  return zeros > 0 && zeros < tensor.size();
}

class Classifier {
 public:
  explicit Classifier(const ModelFile& file)
      : from_pytorch_(IsFromPyTorch(file)),
        from_sklearn_(file.producer == "skl2onnx"),
        from_tensorflow_(file.producer == "tf2onnx"),
        has_marks_(HasMarks(file)),
        has_signature_(!ModuleTensorsOf(file).empty()),
        from_parameters_(FoldedFromParameters(file)) {
    for (const OnnxNode& node : file.nodes) NoteUses(node);
  }

  // The evidence is taken from the strongest to the weakest.
  Role RoleOf(const Initializer& initializer) const {
    const Tensor& tensor = initializer.tensor;
    if (!IsFloat(tensor.dtype())) return Role::kConstant;
    // Patterns such as GELU's only fuse if their numbers are compiled in.
    const Role untrained = tensor.size() == 1 ? Role::kConstant : Role::kFrozen;

    const absl::string_view kind = KindOf(initializer);
    if (kind == kParameterKind) return Role::kTrainable;
    if (kind == kBufferKind) return Role::kFrozen;
    if (!kind.empty()) return untrained;
    if (has_signature_ && !FoldedFrom(initializer).empty()) {
      return from_parameters_.contains(initializer.name) ? Role::kTrainable : untrained;
    }

    const auto entry = uses_.find(initializer.name);
    const Use use = entry == uses_.end() ? Use::kOther : entry->second;
    if (use == Use::kWeight) return Role::kTrainable;
    if (from_sklearn_) return IsSklearnParameter(initializer.name) ? Role::kTrainable : untrained;
    // tf2onnx writes every constant as an initializer, and a layer's weights have an axis.
    if (from_tensorflow_ && tensor.rank() == 0) return Role::kConstant;
    if (has_marks_ || HasGeneratedName(initializer.name)) return untrained;
    if (use == Use::kFixed || (from_pytorch_ && LooksLikeMask(tensor))) return Role::kFrozen;
    return Role::kTrainable;
  }

 private:
  // A tensor's use is the last of these that any node makes of it.
  enum class Use : uint8_t { kFixed, kOther, kWeight };

  void NoteUses(const OnnxNode& node) {
    for (int position = 0; position < std::ssize(node.inputs); ++position) {
      Use use = Use::kOther;
      if (std::ranges::contains(node.op->fixed_inputs, position)) use = Use::kFixed;
      if (std::ranges::contains(node.op->weight_inputs, position)) use = Use::kWeight;
      Use& strongest = uses_[node.inputs[position]];
      strongest = std::max(strongest, use);
    }
  }

  bool from_pytorch_;
  bool from_sklearn_;
  bool from_tensorflow_;
  bool has_marks_;
  bool has_signature_;
  absl::flat_hash_set<absl::string_view> from_parameters_;
  absl::flat_hash_map<absl::string_view, Use> uses_;
};

}  // namespace

std::vector<Tensor> AddInitializers(const ModelFile& file, GraphDefinition& graph) {
  const Classifier classifier(file);
  std::vector<Tensor> weights;
  for (const Initializer& initializer : file.initializers) {
    const Role role = classifier.RoleOf(initializer);
    if (role == Role::kConstant) {
      graph.constants.push_back({initializer.name, initializer.tensor});
    } else {
      graph.weights.push_back(
          {initializer.name, initializer.tensor.type(), role == Role::kTrainable});
      weights.push_back(initializer.tensor);
    }
  }
  return weights;
}

}  // namespace gradwire
