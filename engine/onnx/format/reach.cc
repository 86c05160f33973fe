#include "engine/onnx/format/reach.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "engine/onnx/format/newer_fields.h"
#include "engine/onnx/format/protos.h"
#include "engine/onnx/operator.h"

namespace gradwire {

Reach::Key Reach::KeyOf(const onnx::NodeProto& node) {
  return {std::string(Canonical(node.domain())), node.op_type(), OverloadOf(node)};
}

std::optional<int> Reach::Visit(const Key& key) {
  const auto entry = defined_.find(key);
  if (entry == defined_.end()) return std::nullopt;
  const auto [position, is_new] = positions_.try_emplace(key, functions_.size());
  if (is_new) functions_.push_back({entry->second});
  return position->second;
}

void Reach::Visit(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  for (const onnx::NodeProto& node : nodes) {
    const absl::string_view domain = Canonical(node.domain());
    if (FindOperator(domain, node.op_type()) == nullptr && !Visit(KeyOf(node))) {
      const std::string overload = OverloadOf(node);
      unsupported_.insert(absl::CHexEscape(absl::StrCat(QualifiedName(domain, node.op_type()),
                                                        overload.empty() ? "" : ":", overload)));
    }
    for (const onnx::AttributeProto& attribute : node.attribute()) Visit(attribute.g().node());
  }
}

absl::Status Reach::Explore(onnx::ModelProto& model) {
  for (onnx::FunctionProto& proto : *model.mutable_functions()) {
    const absl::string_view domain = Canonical(proto.domain());
    const std::string name = QualifiedName(domain, proto.name());
    GW_RETURN_IF_ERROR(CheckName(name));
    if (!defined_.emplace(Key(domain, proto.name(), OverloadOf(proto)), &proto).second) {
      return InvalidArgument("function ", name, " is defined twice");
    }
  }
  Visit(model.graph().node());
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is read.
  for (size_t i = 0; i < functions_.size(); ++i) {
    const onnx::FunctionProto& proto = *functions_[i].proto;
    GW_ASSIGN_OR_RETURN(std::vector<onnx::AttributeProto> defaults, DefaultsOf(proto));
    Visit(proto.node());
    for (const onnx::AttributeProto& attribute : defaults) Visit(attribute.g().node());
    std::optional<int> backward;
    for (const std::string& overload : {OverloadOf(proto), std::string()}) {
      if (backward) break;
      backward = Visit(Key(Canonical(proto.domain()), proto.name() + "_backward", overload));
    }
    functions_[i].defaults = std::move(defaults);
    functions_[i].backward = backward;
  }
  if (unsupported_.empty()) return absl::OkStatus();
  if (unsupported_.contains("")) return InvalidArgument("a node has no operator");
  return absl::UnimplementedError(
      absl::StrCat("unsupported operators: ", absl::StrJoin(unsupported_, ", ")));
}

}  // namespace gradwire
