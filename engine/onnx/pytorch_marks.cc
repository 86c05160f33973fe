#include "engine/onnx/pytorch_marks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"

namespace gradwire {
namespace {

// On an initializer: "['fc.weight', 'val_7']".
constexpr const char* kSourcesKey = "pkg.onnxscript.optimizer.folded_from";
// On the graph: lines such as "p_fc_weight: PARAMETER target='fc.weight'".
constexpr const char* kSignatureKey = "pkg.torch.export.ExportedProgram.graph_signature";
// On a node: "%linear : [num_users=1] = call_function[target=torch.ops.aten.linear.default](args =
// (%x, %p_fc_weight), kwargs = {})".
constexpr const char* kCallKey = "pkg.torch.onnx.fx_node";
// On a node: "['', 'blocks.0', 'blocks.0.fc', 'linear']".
constexpr const char* kScopesKey = "pkg.torch.onnx.name_scopes";

absl::string_view Lookup(const Metadata& metadata, const char* key) {
  const auto entry = metadata.find(key);
  return entry == metadata.end() ? absl::string_view() : entry->second;
}

std::pair<absl::string_view, absl::string_view> Around(absl::string_view text,
                                                       absl::string_view separator) {
  return absl::StrSplit(text, absl::MaxSplits(absl::ByString(separator), 1));
}

std::vector<absl::string_view> QuotedIn(absl::string_view text) {
  std::vector<absl::string_view> quoted;
  bool inside = false;
  for (const absl::string_view piece : absl::StrSplit(text, '\'')) {
    if (std::exchange(inside, !inside)) quoted.push_back(piece);
  }
  return quoted;
}

}  // namespace

bool HasMarks(const ModelFile& file) {
  return file.metadata.contains(kSignatureKey) ||
         std::ranges::any_of(file.initializers, [](const Initializer& initializer) {
           return initializer.metadata.contains(kKindKey);
         });
}

absl::string_view KindOf(const Initializer& initializer) {
  return Lookup(initializer.metadata, kKindKey);
}

std::vector<absl::string_view> FoldedFrom(const Initializer& initializer) {
  return QuotedIn(Lookup(initializer.metadata, kSourcesKey));
}

absl::flat_hash_set<absl::string_view> FoldedFromParameters(const ModelFile& file) {
  absl::flat_hash_set<absl::string_view> parameters;
  for (const auto& [argument, tensor] : ModuleTensorsOf(file)) {
    if (tensor.kind == kParameterKind) parameters.insert(tensor.name);
  }
  const auto is_parameter = [&](absl::string_view name) { return parameters.contains(name); };
  absl::flat_hash_set<absl::string_view> folded;
  for (const Initializer& initializer : file.initializers) {
    if (std::ranges::any_of(FoldedFrom(initializer), is_parameter)) folded.insert(initializer.name);
  }
  return folded;
}

ModuleTensors ModuleTensorsOf(const ModelFile& file) {
  ModuleTensors tensors;
  for (const absl::string_view line : absl::StrSplit(Lookup(file.metadata, kSignatureKey), '\n')) {
    const auto [argument, description] = Around(line, ": ");
    const auto [kind, target] = Around(description, " target='");
    const absl::string_view name = Around(target, "'").first;
    if (!name.empty() && (kind == kParameterKind || kind == kBufferKind || kind == kConstantKind)) {
      tensors[argument] = {kind, name};
    }
  }
  return tensors;
}

TorchCall CallOf(const OnnxNode& node) {
  const auto [result, rest] = Around(Lookup(node.metadata, kCallKey), " : ");
  TorchCall call{.name = Around(result, "%").second,
                 .op = Around(Around(rest, "target=torch.ops.aten.").second, ".").first};
  for (const absl::string_view piece :
       absl::StrSplit(Around(rest, "%").second, '%', absl::SkipEmpty())) {
    call.arguments.push_back(piece.substr(0, piece.find_first_of(",)]}")));
  }
  const std::vector<absl::string_view> scopes = QuotedIn(Lookup(node.metadata, kScopesKey));
  if (scopes.size() >= 2) call.module = scopes[scopes.size() - 2];
  return call;
}

}  // namespace gradwire
