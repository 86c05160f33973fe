#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "engine/onnx/format/protos.h"
#include "engine/onnx/operator.h"

namespace gradwire {
namespace {

// "ai.onnx" is another name for the default domain.
absl::string_view Canonical(absl::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

void FindUnsupported(const onnx::GraphProto& graph, std::set<std::string>& names) {
  for (const onnx::NodeProto& node : graph.node()) {
    if (FindOperator(Canonical(node.domain()), node.op_type()) == nullptr) {
      names.insert(absl::CHexEscape(QualifiedName(Canonical(node.domain()), node.op_type())));
    }
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      FindUnsupported(attribute.g(), names);
    }
  }
}

absl::Status CheckOperators(const onnx::ModelProto& model) {
  std::set<std::string> names;
  FindUnsupported(model.graph(), names);
  if (names.empty()) return absl::OkStatus();
  if (names.contains("")) return InvalidArgument("a node has no operator");
  return absl::UnimplementedError(
      absl::StrCat("unsupported operators: ", absl::StrJoin(names, ", "),
                   model.functions().empty() ? "" : " (a model's own functions cannot be called)"));
}

using Opsets = absl::flat_hash_map<absl::string_view, int64_t>;

absl::StatusOr<int64_t> OpsetOf(absl::string_view domain, const Opsets& opsets) {
  const auto [oldest, newest] = domain == kGradwireDomain ? std::pair(1, 1) : std::pair(9, 26);
  const auto entry = opsets.find(domain);
  if (entry == opsets.end()) {
    return InvalidArgument("the model's opset_import lacks an entry such as \"", domain,
                           "\" : ", newest);
  }
  if (entry->second < oldest || entry->second > newest) {
    return absl::UnimplementedError(absl::StrCat("opset ", entry->second, " of domain \"", domain,
                                                 "\" is not supported, only ", oldest, " to ",
                                                 newest));
  }
  return entry->second;
}

absl::StatusOr<Attribute> ReadAttribute(onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  // The text parser takes a bare word for the name of a graph, and keeps quiet when none follows.
  const bool bare_word = proto.type() == Proto::GRAPH && proto.g().output().empty();
  if (proto.type() == Proto::UNDEFINED || proto.has_ref_attr_name() || bare_word) {
    return InvalidArgument("it has no value, such as a number, a quoted string or a tensor");
  }
  switch (proto.type()) {
    case Proto::INT:
      return Attribute(proto.i());
    case Proto::FLOAT:
      return Attribute(proto.f());
    case Proto::STRING:
      return Attribute(proto.s());
    case Proto::TENSOR:
      return ReadTensor(*proto.mutable_t());
    case Proto::INTS:
      return Attribute(Dims(proto.ints().begin(), proto.ints().end()));
    case Proto::FLOATS:
      return Attribute(std::vector(proto.floats().begin(), proto.floats().end()));
    default:
      return absl::UnimplementedError(absl::StrCat(
          "attributes of type ", Proto::AttributeType_Name(proto.type()), " are not supported"));
  }
}

absl::Status ReadAttributes(onnx::NodeProto& proto, OnnxNode& node) {
  for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
    GW_RETURN_IF_ERROR(CheckName(attribute.name()));
    absl::StatusOr<Attribute> value = ReadAttribute(attribute);
    GW_RETURN_IF_ERROR(Within(value.status(), "attribute '", attribute.name(), "'"));
    if (!node.attributes.emplace(attribute.name(), *std::move(value)).second) {
      return InvalidArgument("attribute '", attribute.name(), "' is given twice");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<OnnxNode> ReadNode(onnx::NodeProto& proto, const Opsets& opsets) {
  GW_RETURN_IF_ERROR(CheckName(proto.name()));
  for (const std::string& name : proto.input()) GW_RETURN_IF_ERROR(CheckName(name));
  for (const std::string& name : proto.output()) GW_RETURN_IF_ERROR(CheckName(name));
  // A node with no name, as all are in text, goes by its first output.
  const std::string& name =
      proto.name().empty() && !proto.output().empty() ? proto.output(0) : proto.name();
  const absl::string_view domain = Canonical(proto.domain());
  OnnxNode node{
      .op = FindOperator(domain, proto.op_type()),
      .label = absl::StrCat("node '", name, "' (", QualifiedName(domain, proto.op_type()), ")"),
      .inputs = {proto.input().begin(), proto.input().end()},
      .outputs = {proto.output().begin(), proto.output().end()},
      .metadata = MetadataOf(proto)};
  GW_ASSIGN_OR_RETURN(node.opset, OpsetOf(domain, opsets));
  GW_RETURN_IF_ERROR(Within(ReadAttributes(proto, node), node.label));
  return node;
}

absl::Status CheckTensorName(const char* role, const std::string& name) {
  return name.empty() ? InvalidArgument("an ", role, " has no name") : CheckName(name);
}

absl::StatusOr<TensorSpec> ReadSpec(const char* role, const onnx::ValueInfoProto& value) {
  GW_RETURN_IF_ERROR(CheckTensorName(role, value.name()));
  absl::StatusOr<TensorSpec> spec = ReadType(value.type());
  GW_RETURN_IF_ERROR(Within(spec.status(), role, " '", value.name(), "'"));
  spec->name = value.name();
  return spec;
}

absl::Status ReadTensors(onnx::GraphProto& graph, ModelFile& file) {
  if (!graph.sparse_initializer().empty()) {
    return absl::UnimplementedError("sparse initializers are not supported");
  }
  absl::flat_hash_map<absl::string_view, size_t> initializers;
  for (onnx::TensorProto& proto : *graph.mutable_initializer()) {
    GW_RETURN_IF_ERROR(CheckTensorName("initializer", proto.name()));
    absl::StatusOr<Tensor> tensor = ReadTensor(proto);
    GW_RETURN_IF_ERROR(Within(tensor.status(), "initializer '", proto.name(), "'"));
    initializers[proto.name()] = file.initializers.size();
    file.initializers.push_back({proto.name(), *std::move(tensor)});
  }
  for (const auto* values : {&graph.input(), &graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      const auto entry = initializers.find(value.name());
      if (entry == initializers.end()) continue;
      file.initializers[entry->second].metadata.merge(MetadataOf(value));
    }
  }
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (initializers.contains(input.name())) continue;
    GW_ASSIGN_OR_RETURN(file.inputs.emplace_back(), ReadSpec("input", input));
  }
  for (const onnx::ValueInfoProto& output : graph.output()) {
    GW_ASSIGN_OR_RETURN(file.outputs.emplace_back(), ReadSpec("output", output));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckName(absl::string_view name) {
  // The very check that protobuf applies to a proto3 string.
  if (google::protobuf::internal::IsStructurallyValidUTF8({name.data(), name.size()})) {
    return absl::OkStatus();
  }
  return InvalidArgument("the name '", absl::CHexEscape(name), "' is not valid UTF-8");
}

absl::StatusOr<ModelFile> ReadModel(onnx::ModelProto& model) {
  if (!model.has_graph()) return InvalidArgument("the model has no graph");
  if (model.graph().output().empty()) return InvalidArgument("the graph has no outputs");
  GW_RETURN_IF_ERROR(CheckOperators(model));
  Opsets opsets;
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    int64_t& version = opsets[Canonical(opset.domain())];
    version = std::max(version, opset.version());
  }

  onnx::GraphProto& graph = *model.mutable_graph();
  ModelFile file{.producer = model.producer_name(), .metadata = MetadataOf(graph)};
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    GW_ASSIGN_OR_RETURN(file.nodes.emplace_back(), ReadNode(node, opsets));
  }
  GW_RETURN_IF_ERROR(ReadTensors(graph, file));
  return file;
}

}  // namespace gradwire
