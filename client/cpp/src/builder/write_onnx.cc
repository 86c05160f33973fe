#include <limits>

#include "client/cpp/src/builder/graph.h"
#include "onnx/onnx_pb.h"

namespace gradwire::client::internal {
namespace {

// The first with model-local functions, and its last opset. Old ones suit the most readers.
constexpr int kIrVersion = 8;
constexpr int kOpset = 17;

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

void WriteElements(const Tensor& tensor, const Shape& shape, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Assign(shape.begin(), shape.end());
  proto.set_raw_data(std::string(tensor.bytes()));
}

// For TypeProto's Tensor and SparseTensor.
void WriteType(const TensorInfo& info, auto& type) {
  type.set_elem_type(static_cast<int>(info.dtype));
  if (!info.shape) return;
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const Dimension& axis : *info.shape) {
    onnx::TensorShapeProto::Dimension& proto = *shape.add_dim();
    if (axis.size != Dimension::kOpen) proto.set_dim_value(axis.size);
    if (!axis.symbol.empty()) proto.set_dim_param(axis.symbol);
  }
}

class Writer {
 public:
  explicit Writer(const Graph& graph) : graph_(graph) {}

  onnx::ModelProto Write() {
    onnx::ModelProto model;
    model.set_ir_version(kIrVersion);
    model.set_producer_name("gradwire");
    WriteScope(graph_.main(), *model.mutable_graph());
    for (const auto& [id, tensor] : graph_.initializers()) {
      onnx::TensorProto& initializer = *model.mutable_graph()->add_initializer();
      initializer.set_name(graph_.NameOf(id));
      WriteElements(tensor, tensor.shape(), initializer);
    }
    for (const Function& function : graph_.functions()) {
      onnx::FunctionProto& proto = *model.add_functions();
      proto.set_name(function.name);
      proto.set_domain(kFunctionDomain);
      WriteNames(function.body->inputs, *proto.mutable_input());
      WriteNames(function.body->outputs, *proto.mutable_output());
      WriteNodes(*function.body, *proto.mutable_node());
    }
    for (const std::string& domain : domains_) {
      onnx::OperatorSetIdProto& opset = *model.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(domain.empty() ? kOpset : 1);
    }
    for (onnx::FunctionProto& function : *model.mutable_functions()) {
      *function.mutable_opset_import() = model.opset_import();
    }
    return model;
  }

 private:
  void WriteNames(const Ids& ids, Repeated<std::string>& names) const {
    for (const Id id : ids) names.Add(graph_.NameOf(id));
  }

  void Declare(const Ids& ids, Repeated<onnx::ValueInfoProto>& declarations) const {
    for (const Id id : ids) {
      onnx::ValueInfoProto& declaration = *declarations.Add();
      declaration.set_name(graph_.NameOf(id));
      if (const TensorInfo& info = graph_.tensor(id); info.sparse) {
        WriteType(info, *declaration.mutable_type()->mutable_sparse_tensor_type());
      } else {
        WriteType(info, *declaration.mutable_type()->mutable_tensor_type());
      }
    }
  }

  void WriteScope(const Scope& scope, onnx::GraphProto& proto) {
    proto.set_name(scope.parent == nullptr ? "main" : "body");
    Declare(scope.inputs, *proto.mutable_input());
    Declare(scope.outputs, *proto.mutable_output());
    WriteNodes(scope, *proto.mutable_node());
    for (const Node& node : scope.nodes) {
      // ONNX infers no types for Gradient, and its full check then stops at whatever uses one.
      if (node.op.domain == kTrainingDomain) Declare(node.outputs, *proto.mutable_value_info());
    }
  }

  void WriteNodes(const Scope& scope, Repeated<onnx::NodeProto>& protos) {
    for (const Node& node : scope.nodes) {
      onnx::NodeProto& proto = *protos.Add();
      // Names must differ, so a line's later nodes are "model.cc:12#2" and so on.
      const std::string line = LineOf(node.where);
      const int count = ++nodes_of_line_[line];
      proto.set_name(count == 1 ? line : absl::StrCat(line, "#", count));
      proto.set_op_type(node.op.type);
      proto.set_domain(node.op.domain);
      domains_.insert(node.op.domain);
      WriteNames(node.inputs, *proto.mutable_input());
      WriteNames(node.outputs, *proto.mutable_output());
      for (const auto& [name, attribute] : node.op.attributes) {
        onnx::AttributeProto& written = *proto.add_attribute();
        written.set_name(name);
        written.set_type(std::visit([&](const auto& a) { return Set(a, written); }, attribute));
      }
    }
  }

  // Each fills in an attribute and gives its type.
  using Type = onnx::AttributeProto::AttributeType;

  static Type Set(int64_t number, onnx::AttributeProto& proto) {
    proto.set_i(number);
    return onnx::AttributeProto::INT;
  }

  static Type Set(const std::vector<int64_t>& numbers, onnx::AttributeProto& proto) {
    proto.mutable_ints()->Assign(numbers.begin(), numbers.end());
    return onnx::AttributeProto::INTS;
  }

  static Type Set(const Tensor& tensor, onnx::AttributeProto& proto) {
    const Tensor* coordinates = tensor.coordinates();
    if (coordinates == nullptr) {
      WriteElements(tensor, tensor.shape(), *proto.mutable_t());
      return onnx::AttributeProto::TENSOR;
    }
    onnx::SparseTensorProto& sparse = *proto.mutable_sparse_tensor();
    sparse.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
    WriteElements(tensor, {tensor.size()}, *sparse.mutable_values());
    WriteElements(*coordinates, coordinates->shape(), *sparse.mutable_indices());
    return onnx::AttributeProto::SPARSE_TENSOR;
  }

  Type Set(const Scope* body, onnx::AttributeProto& proto) {
    WriteScope(*body, *proto.mutable_g());
    return onnx::AttributeProto::GRAPH;
  }

  Type Set(TensorName name, onnx::AttributeProto& proto) const {
    proto.set_s(graph_.NameOf(name.id));
    return onnx::AttributeProto::STRING;
  }

  Type Set(const TensorNames& names, onnx::AttributeProto& proto) const {
    WriteNames(names.ids, *proto.mutable_strings());
    return onnx::AttributeProto::STRINGS;
  }

  const Graph& graph_;
  std::set<std::string> domains_ = {""};
  std::map<std::string, int> nodes_of_line_;
};

}  // namespace

absl::StatusOr<std::string> WriteOnnx(const Graph& graph) {
  const onnx::ModelProto model = Writer(graph).Write();
  if (const size_t size = model.ByteSizeLong(); size > std::numeric_limits<int>::max()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the model has ", size, " bytes; an ONNX file must be under 2 GiB"));
  }
  return model.SerializeAsString();
}

}  // namespace gradwire::client::internal
