// Exports a model by putting its weights back into the file that it came from. That keeps all that
// the engine has no use for, such as metadata, functions and the names of nodes.

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "engine/onnx/export/export.h"
#include "engine/onnx/export/files.h"
#include "engine/onnx/export/function_bodies.h"
#include "engine/onnx/export/inference_mode.h"
#include "engine/onnx/format/newer_fields.h"
#include "engine/onnx/format/outline.h"
#include "engine/onnx/pytorch_marks.h"
#include "engine/onnx/source.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

// From this version on, an initializer need not be listed among the inputs.
constexpr int64_t kMinIrVersion = 4;

class WeightWriter {
 public:
  WeightWriter(const ModelSource& source, const Model& model)
      : source_(source), model_(model), tensors_(source.tensors) {
    for (const WeightSpec& weight : model.graph->weights()) {
      unwritten_.emplace(weight.name, unwritten_.size());
    }
  }

  // Returns the tensors of the outline.
  absl::StatusOr<std::vector<Tensor>> WriteInto(onnx::GraphProto& graph) && {
    AddRestored(graph);
    absl::flat_hash_map<absl::string_view, onnx::NodeProto*> nodes;
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      if (!node.output().empty()) nodes[node.output(0)] = &node;
    }
    for (const auto& [output, inputs] : source_.rewired) {
      nodes.at(output)->mutable_input()->Assign(inputs.begin(), inputs.end());
    }
    for (const LiftedAttribute& lifted : source_.lifted) Lower(lifted, *nodes.at(lifted.output));
    GW_RETURN_IF_ERROR(ReplaceTheRest());
    return std::move(tensors_);
  }

 private:
  // Absent if the name is not that of a weight.
  Tensor Take(const std::string& name) {
    const auto entry = unwritten_.extract(name);
    return entry ? model_.weights[entry.mapped()] : Tensor();
  }

  void AddRestored(onnx::GraphProto& graph) {
    absl::flat_hash_set<absl::string_view> names;
    for (const Initializer& restored : source_.restored) {
      names.insert(restored.name);
      const Tensor weight = Take(restored.name);
      onnx::TensorProto& proto = *graph.add_initializer();
      proto.set_name(restored.name);
      Outline(weight ? weight : restored.tensor, tensors_, proto);
      // With the exporter's mark, it trains or not as before when the file is imported again.
      const absl::string_view kind = KindOf(restored);
      if (kind != kParameterKind && kind != kBufferKind) continue;
      onnx::ValueInfoProto& value = *graph.add_value_info();
      value.set_name(restored.name);
      value.mutable_type()->mutable_tensor_type()->set_elem_type(proto.data_type());
      AddMetadata(kKindKey, std::string(kind), value);
    }
    auto& nodes = *graph.mutable_node();
    const auto is_replaced = [&](const onnx::NodeProto& node) {
      return node.output_size() == 1 && names.contains(node.output(0));
    };
    nodes.erase(std::ranges::remove_if(nodes, is_replaced).begin(), nodes.end());
  }

  void Lower(const LiftedAttribute& lifted, onnx::NodeProto& node) {
    const Tensor weight = Take(lifted.weight);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!weight || attribute.name() != lifted.attribute) continue;
      const absl::Span<const float> values = weight.values<float>();
      attribute.mutable_floats()->Assign(values.begin(), values.end());
    }
  }

  // The others are tensors of the file, at any depth and maybe under another name.
  absl::Status ReplaceTheRest() {
    absl::flat_hash_map<const Buffer*, size_t> positions;
    for (size_t i = 0; i < source_.tensors.size(); ++i) positions[&source_.tensors[i].buffer()] = i;
    for (const auto& [name, index] : unwritten_) {
      const auto position = positions.find(&source_.weights[index].buffer());
      if (position == positions.end()) {
        return absl::UnimplementedError(absl::StrCat("weight '", name, "' cannot be exported"));
      }
      tensors_[position->second] = model_.weights[index];
    }
    return absl::OkStatus();
  }

  const ModelSource& source_;
  const Model& model_;
  std::vector<Tensor> tensors_;
  absl::flat_hash_map<std::string, size_t> unwritten_;  // Positions of weights, by name.
};

// Other runtimes need the types of a trip's number and condition.
void TypeLoopInputs(onnx::ModelProto& model) {
  std::vector<onnx::NodeProto*> nodes;
  Collect(model, nodes);
  for (onnx::NodeProto* node : nodes) {
    if (node->op_type() != "Loop") continue;
    for (onnx::AttributeProto& body : *node->mutable_attribute()) {
      for (int i = 0; i < std::min(body.g().input_size(), 2); ++i) {
        onnx::ValueInfoProto& input = *body.mutable_g()->mutable_input(i);
        if (input.type().has_tensor_type()) continue;
        auto& type = *input.mutable_type()->mutable_tensor_type();
        type.set_elem_type(i == 0 ? onnx::TensorProto::INT64 : onnx::TensorProto::BOOL);
        type.mutable_shape();
      }
    }
  }
}

}  // namespace

absl::StatusOr<OnnxFiles> ExportModel(const ModelSource& source, const Model& model,
                                      const ExportOptions& options) {
  onnx::ModelProto outline;
  if (!outline.ParseFromString(source.outline)) {
    return absl::InternalError("the model's outline does not parse");
  }
  outline.set_ir_version(std::max(outline.ir_version(), kMinIrVersion));
  GW_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors,
                      WeightWriter(source, model).WriteInto(*outline.mutable_graph()));
  TypeLoopInputs(outline);
  if (!options.training && model.graph->training().graph != nullptr) SetInferenceMode(outline);
  GW_RETURN_IF_ERROR(AddFunctionBodies(outline));
  return ToFiles(std::move(outline), tensors, options);
}

}  // namespace gradwire
