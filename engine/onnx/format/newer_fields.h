// The fields of ONNX's messages that libonnx 1.12 lacks, which are read and written by number.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/onnx/model_file.h"
#include "onnx/onnx_pb.h"

namespace gradwire {

// The number of the field that DefaultsOf reads.
inline constexpr int kFunctionDefaults = 11;

Metadata MetadataOf(const onnx::GraphProto& graph);
Metadata MetadataOf(const onnx::NodeProto& node);
Metadata MetadataOf(const onnx::ValueInfoProto& value);
std::string OverloadOf(const onnx::NodeProto& node);
std::string OverloadOf(const onnx::FunctionProto& function);
absl::StatusOr<std::vector<onnx::AttributeProto>> DefaultsOf(const onnx::FunctionProto& function);
void AddMetadata(const std::string& key, const std::string& text, onnx::ValueInfoProto& value);
void SetOverload(const std::string& overload, onnx::NodeProto& node);
void SetOverload(const std::string& overload, onnx::FunctionProto& function);

}  // namespace gradwire
