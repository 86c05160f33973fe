#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "engine/graph/sparse.h"
#include "engine/onnx/format/newer_fields.h"
#include "engine/onnx/format/protos.h"
#include "engine/onnx/format/reach.h"
#include "engine/onnx/operator.h"

namespace gradwire {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;
using Opsets = absl::flat_hash_map<absl::string_view, int64_t>;

// The oldest and the newest.
std::pair<int, int> SupportedOpsets(absl::string_view domain) {
  if (domain.empty()) return {7, 29};
  return {1, domain == kClassicalDomain ? 5 : 1};
}

Opsets ReadOpsets(const Repeated<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const onnx::OperatorSetIdProto& opset : imports) {
    int64_t& version = opsets[Canonical(opset.domain())];
    version = std::max(version, opset.version());
  }
  return opsets;
}

absl::StatusOr<Strings> ReadNames(const Repeated<std::string>& names) {
  for (const std::string& name : names) GW_RETURN_IF_ERROR(CheckName(name));
  return Strings(names.begin(), names.end());
}

absl::Status CheckTensorName(const char* role, const std::string& name) {
  return name.empty() ? InvalidArgument("an ", role, " has no name") : CheckName(name);
}

absl::StatusOr<TensorSpec> ReadSpec(const char* role, const onnx::ValueInfoProto& value,
                                    bool needs_type) {
  GW_RETURN_IF_ERROR(CheckTensorName(role, value.name()));
  const onnx::TypeProto& type = value.type();
  // Inside a graph, what is a sequence or an optional follows from the node that makes it.
  const bool untyped = type.value_case() == onnx::TypeProto::VALUE_NOT_SET ||
                       type.has_sequence_type() || type.has_optional_type() ||
                       (type.has_tensor_type() && type.tensor_type().elem_type() == 0);
  absl::StatusOr<TensorSpec> spec = untyped && !needs_type ? TensorSpec() : ReadType(type);
  GW_RETURN_IF_ERROR(Within(spec.status(), role, " '", value.name(), "'"));
  spec->name = value.name();
  return spec;
}

// The two other inputs that a sparse one arrives with.
void DeclareCompanions(const TensorSpec& sparse, std::vector<TensorSpec>& inputs) {
  const DimSpec rank{sparse.shape ? std::ssize(*sparse.shape) : DimSpec::kAny};
  TensorSpec indices{SparseIndicesName(sparse.name), DType::kInt64, std::vector{DimSpec(), rank}};
  TensorSpec shape{SparseShapeName(sparse.name), DType::kBool, sparse.shape};
  if (shape.shape) shape.shape->insert(shape.shape->begin(), DimSpec{0});
  inputs.push_back(std::move(indices));
  inputs.push_back(std::move(shape));
}

absl::Status ReadInitializers(onnx::GraphProto& proto, TensorReader& tensors, OnnxGraph& graph) {
  absl::flat_hash_map<absl::string_view, size_t> positions;
  for (onnx::TensorProto& source : *proto.mutable_initializer()) {
    GW_RETURN_IF_ERROR(CheckTensorName("initializer", source.name()));
    absl::StatusOr<Tensor> tensor = tensors.Take(source);
    GW_RETURN_IF_ERROR(Within(tensor.status(), "initializer '", source.name(), "'"));
    positions[source.name()] = graph.initializers.size();
    graph.initializers.push_back({source.name(), *std::move(tensor)});
  }
  for (const auto* values : {&proto.input(), &proto.output(), &proto.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      const auto entry = positions.find(value.name());
      if (entry == positions.end()) continue;
      graph.initializers[entry->second].metadata.merge(MetadataOf(value));
    }
  }
  for (onnx::SparseTensorProto& source : *proto.mutable_sparse_initializer()) {
    const std::string name = source.values().name();
    GW_RETURN_IF_ERROR(CheckTensorName("initializer", name));
    absl::StatusOr<SparseTensor> tensor = tensors.Take(source);
    GW_RETURN_IF_ERROR(Within(tensor.status(), "sparse initializer '", name, "'"));
    graph.sparse_initializers.push_back({name, *std::move(tensor)});
  }
  return absl::OkStatus();
}

absl::Status ReadTensors(onnx::GraphProto& proto, bool outermost, TensorReader& tensors,
                         OnnxGraph& graph) {
  GW_RETURN_IF_ERROR(ReadInitializers(proto, tensors, graph));
  absl::flat_hash_set<absl::string_view> initialized;
  for (const Initializer& each : graph.initializers) initialized.insert(each.name);
  for (const SparseInitializer& each : graph.sparse_initializers) initialized.insert(each.name);
  for (const onnx::ValueInfoProto& input : proto.input()) {
    if (initialized.contains(input.name())) continue;
    GW_ASSIGN_OR_RETURN(const TensorSpec spec, ReadSpec("input", input, outermost));
    graph.inputs.push_back(spec);
    if (outermost && spec.is_sparse) DeclareCompanions(spec, graph.inputs);
  }
  for (const onnx::ValueInfoProto& output : proto.output()) {
    GW_ASSIGN_OR_RETURN(graph.outputs.emplace_back(), ReadSpec("output", output, outermost));
    if (outermost && graph.outputs.back().is_sparse) {
      return absl::UnimplementedError(
          absl::StrCat("output '", output.name(), "': sparse outputs are not supported"));
    }
  }
  return absl::OkStatus();
}

// Reads the nodes of the model's graph or of one function, and of the subgraphs among them.
struct BodyReader {
  const Reach& reach;
  const Opsets& model_opsets;
  TensorReader& tensors;
  const std::stop_token& stop;
  Opsets own_opsets;  // A function's, which come before the model's.
  bool may_refer = false;

  absl::StatusOr<int64_t> OpsetOf(absl::string_view domain) const {
    const auto [oldest, newest] = SupportedOpsets(domain);
    const Opsets& opsets = own_opsets.contains(domain) ? own_opsets : model_opsets;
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

  absl::StatusOr<Attribute> ReadAttribute(onnx::AttributeProto& proto, const Operator& op) const {
    using Proto = onnx::AttributeProto;
    const bool refers = !proto.ref_attr_name().empty();
    if (refers && may_refer) return Attribute(AttributeReference{proto.ref_attr_name()});
    // The text parser takes a bare word for the name of a graph, and keeps quiet when none follows.
    const bool bare_word = proto.type() == Proto::GRAPH && proto.g().output().empty();
    if (proto.type() == Proto::UNDEFINED || refers || bare_word) {
      return InvalidArgument(
          "it has no value, such as a number, a quoted string, a tensor or a graph with outputs");
    }
    switch (proto.type()) {
      case Proto::INT:
        return Attribute(proto.i());
      case Proto::FLOAT:
        return Attribute(proto.f());
      case Proto::STRING:
        if (op.structure != Structure::kNone) GW_RETURN_IF_ERROR(CheckName(proto.s()));
        return Attribute(proto.s());
      case Proto::TENSOR:
        return tensors.Take(*proto.mutable_t());
      case Proto::SPARSE_TENSOR:
        return tensors.Take(*proto.mutable_sparse_tensor());
      case Proto::INTS:
        return Attribute(Dims(proto.ints().begin(), proto.ints().end()));
      case Proto::FLOATS:
        return Attribute(std::vector(proto.floats().begin(), proto.floats().end()));
      case Proto::STRINGS:
        return ReadNames(proto.strings());
      case Proto::GRAPH: {
        const auto graph = std::make_shared<OnnxGraph>();
        GW_RETURN_IF_ERROR(ReadGraph(*proto.mutable_g(), false, *graph));
        return Attribute(graph);
      }
      default:
        return absl::UnimplementedError(absl::StrCat(
            "attributes of type ", Proto::AttributeType_Name(proto.type()), " are not supported"));
    }
  }

  template <typename Protos>
  absl::Status ReadAttributes(Protos& protos, const Operator& op, Attributes& attributes) const {
    for (onnx::AttributeProto& proto : protos) {
      GW_RETURN_IF_ERROR(CheckName(proto.name()));
      absl::StatusOr<Attribute> value = ReadAttribute(proto, op);
      GW_RETURN_IF_ERROR(Within(value.status(), "attribute '", proto.name(), "'"));
      if (!attributes.emplace(proto.name(), *std::move(value)).second) {
        return InvalidArgument("attribute '", proto.name(), "' is given twice");
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadNode(onnx::NodeProto& proto, OnnxNode& node) const {
    GW_RETURN_IF_ERROR(CheckName(proto.name()));
    GW_ASSIGN_OR_RETURN(node.inputs, ReadNames(proto.input()));
    GW_ASSIGN_OR_RETURN(node.outputs, ReadNames(proto.output()));
    // A node with no name, as all are in text, goes by its first output.
    const std::string& name =
        proto.name().empty() && !proto.output().empty() ? proto.output(0) : proto.name();
    const absl::string_view domain = Canonical(proto.domain());
    node.label = absl::StrCat("node '", name, "' (", QualifiedName(domain, proto.op_type()), ")");
    node.op = FindOperator(domain, proto.op_type());
    if (node.op != nullptr) {
      GW_ASSIGN_OR_RETURN(node.opset, OpsetOf(domain));
    } else {
      node.op = &OperatorFor(Structure::kCall);
      node.function = reach.CalledBy(proto);
      node.call_name = name;
    }
    return Within(ReadAttributes(*proto.mutable_attribute(), *node.op, node.attributes),
                  node.label);
  }

  absl::Status ReadNodes(Repeated<onnx::NodeProto>& protos, OnnxGraph& graph) const {
    for (onnx::NodeProto& proto : protos) {
      GW_RETURN_IF_ERROR(CheckNotStopped(stop));
      GW_RETURN_IF_ERROR(ReadNode(proto, graph.nodes.emplace_back()));
    }
    return absl::OkStatus();
  }

  absl::Status ReadGraph(onnx::GraphProto& proto, bool outermost, OnnxGraph& graph) const {
    GW_RETURN_IF_ERROR(ReadNodes(*proto.mutable_node(), graph));
    return ReadTensors(proto, outermost, tensors, graph);
  }
};

absl::Status ReadFormals(const char* role, const Repeated<std::string>& names,
                         std::vector<TensorSpec>& specs) {
  for (const std::string& name : names) {
    GW_RETURN_IF_ERROR(CheckTensorName(role, name));
    specs.push_back({name});
  }
  return absl::OkStatus();
}

absl::Status ReadFunction(Reach::Function& source, BodyReader reader, OnnxFunction& function) {
  onnx::FunctionProto& proto = *source.proto;
  function.name = QualifiedName(Canonical(proto.domain()), proto.name());
  function.backward = source.backward;
  GW_RETURN_IF_ERROR(ReadFormals("input", proto.input(), function.body.inputs));
  GW_RETURN_IF_ERROR(ReadFormals("output", proto.output(), function.body.outputs));
  reader.own_opsets = ReadOpsets(proto.opset_import());
  GW_RETURN_IF_ERROR(
      reader.ReadAttributes(source.defaults, OperatorFor(Structure::kCall), function.defaults));
  function.attribute_names.insert(proto.attribute().begin(), proto.attribute().end());
  for (const auto& [name, value] : function.defaults) function.attribute_names.insert(name);
  reader.may_refer = true;
  return reader.ReadNodes(*proto.mutable_node(), function.body);
}

}  // namespace

absl::Status CheckName(absl::string_view name) {
  // The very check that protobuf applies to a proto3 string.
  if (google::protobuf::internal::IsStructurallyValidUTF8({name.data(), name.size()})) {
    return absl::OkStatus();
  }
  return InvalidArgument("the name '", absl::CHexEscape(name), "' is not valid UTF-8");
}

absl::StatusOr<ModelFile> ReadModel(onnx::ModelProto& model, const Upload& upload,
                                    ModelSource& source) {
  if (!model.has_graph()) return InvalidArgument("the model has no graph");
  if (model.graph().output().empty()) return InvalidArgument("the graph has no outputs");
  Reach reach;
  GW_RETURN_IF_ERROR(reach.Explore(model));
  const Opsets opsets = ReadOpsets(model.opset_import());
  ExternalData external(upload);
  TensorReader tensors(external, source.tensors);
  const BodyReader reader{reach, opsets, tensors, upload.stop};

  ModelFile file;
  file.producer = model.producer_name();
  file.metadata = MetadataOf(model.graph());
  GW_RETURN_IF_ERROR(reader.ReadGraph(*model.mutable_graph(), true, file));
  for (int i = 0; i < model.graph().node_size(); ++i) {
    file.nodes[i].metadata = MetadataOf(model.graph().node(i));
  }
  for (Reach::Function& reached : reach.functions()) {
    OnnxFunction& function = file.functions.emplace_back();
    const absl::Status status = ReadFunction(reached, reader, function);
    GW_RETURN_IF_ERROR(Within(status, "function ", function.name));
  }
  GW_RETURN_IF_ERROR(external.Fill());
  source.outline = model.SerializeAsString();
  return file;
}

}  // namespace gradwire
