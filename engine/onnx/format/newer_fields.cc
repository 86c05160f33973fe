#include "engine/onnx/format/newer_fields.h"

#include <google/protobuf/unknown_field_set.h>

#include "engine/onnx/format/protos.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

namespace pb = google::protobuf;

// As onnx.proto numbers them.
constexpr int kGraphMetadata = 16;
constexpr int kNodeMetadata = 9;
constexpr int kValueMetadata = 4;
constexpr int kNodeOverload = 8;
constexpr int kFunctionOverload = 13;

// The bytes of each string or message that has this field number.
std::vector<const std::string*> Unknown(const pb::UnknownFieldSet& fields, int number) {
  std::vector<const std::string*> found;
  for (int i = 0; i < fields.field_count(); ++i) {
    const pb::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == pb::UnknownField::TYPE_LENGTH_DELIMITED) {
      found.push_back(&field.length_delimited());
    }
  }
  return found;
}

// Weights take their names from some entries, so one that is not UTF-8 is left out.
Metadata ReadMetadata(const pb::UnknownFieldSet& fields, int number) {
  Metadata metadata;
  for (const std::string* bytes : Unknown(fields, number)) {
    onnx::StringStringEntryProto entry;
    if (entry.ParseFromString(*bytes) && CheckName(entry.value()).ok()) {
      metadata[entry.key()] = entry.value();
    }
  }
  return metadata;
}

std::string ReadString(const pb::UnknownFieldSet& fields, int number) {
  const std::vector<const std::string*> found = Unknown(fields, number);
  return found.empty() ? "" : *found.back();
}

}  // namespace

Metadata MetadataOf(const onnx::GraphProto& graph) {
  return ReadMetadata(graph.unknown_fields(), kGraphMetadata);
}
Metadata MetadataOf(const onnx::NodeProto& node) {
  return ReadMetadata(node.unknown_fields(), kNodeMetadata);
}
Metadata MetadataOf(const onnx::ValueInfoProto& value) {
  return ReadMetadata(value.unknown_fields(), kValueMetadata);
}
std::string OverloadOf(const onnx::NodeProto& node) {
  return ReadString(node.unknown_fields(), kNodeOverload);
}
std::string OverloadOf(const onnx::FunctionProto& function) {
  return ReadString(function.unknown_fields(), kFunctionOverload);
}

void AddMetadata(const std::string& key, const std::string& text, onnx::ValueInfoProto& value) {
  onnx::StringStringEntryProto entry;
  entry.set_key(key);
  entry.set_value(text);
  value.mutable_unknown_fields()->AddLengthDelimited(kValueMetadata, entry.SerializeAsString());
}
void SetOverload(const std::string& overload, onnx::NodeProto& node) {
  node.mutable_unknown_fields()->DeleteByNumber(kNodeOverload);
  node.mutable_unknown_fields()->AddLengthDelimited(kNodeOverload, overload);
}
void SetOverload(const std::string& overload, onnx::FunctionProto& function) {
  function.mutable_unknown_fields()->AddLengthDelimited(kFunctionOverload, overload);
}

absl::StatusOr<std::vector<onnx::AttributeProto>> DefaultsOf(const onnx::FunctionProto& function) {
  std::vector<onnx::AttributeProto> defaults;
  for (const std::string* bytes : Unknown(function.unknown_fields(), kFunctionDefaults)) {
    if (defaults.emplace_back().ParseFromString(*bytes)) continue;
    return InvalidArgument("function ", function.name(), " has a damaged default attribute");
  }
  return defaults;
}

}  // namespace gradwire
