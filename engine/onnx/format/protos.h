// From ONNX's messages to plain types.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/onnx/model_file.h"
#include "onnx/onnx_pb.h"

namespace gradwire {

// These free a tensor's raw data once they have copied it, so that no model is held three times.
absl::StatusOr<ModelFile> ReadModel(onnx::ModelProto& model);
absl::StatusOr<Tensor> ReadTensor(onnx::TensorProto& proto);  // The result is sealed.
absl::StatusOr<SparseTensor> ReadSparseTensor(onnx::SparseTensorProto& proto);

// The dtype and shape of a graph's input or output, with no name.
absl::StatusOr<TensorSpec> ReadType(const onnx::TypeProto& type);

// Fails unless `name` is UTF-8, as the strings of every reply must be.
absl::Status CheckName(absl::string_view name);

// Fields that are newer than libonnx 1.12.
Metadata MetadataOf(const onnx::GraphProto& graph);
Metadata MetadataOf(const onnx::NodeProto& node);
Metadata MetadataOf(const onnx::ValueInfoProto& value);
std::string OverloadOf(const onnx::NodeProto& node);
std::string OverloadOf(const onnx::FunctionProto& function);
absl::StatusOr<std::vector<onnx::AttributeProto>> DefaultsOf(const onnx::FunctionProto& function);

}  // namespace gradwire
