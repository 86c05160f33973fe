#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/unknown_field_set.h>
#include <google/protobuf/wire_format_lite.h>

#include <limits>

#include "engine/onnx/expansion.h"
#include "engine/onnx/format/parse.h"
#include "engine/onnx/format/protos.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

namespace pb = google::protobuf;
using Wire = pb::internal::WireFormatLite;

// Two bytes of a file can parse to a message of two hundred, so its size bounds too little. A node
// from PyTorch brings about thirty entries.
constexpr int64_t kMaxEntries = 1 << 23;

// The numbers, in onnx.proto, of the fields that libonnx 1.12 lacks.
constexpr int kGraphMetadata = 16;
constexpr int kNodeMetadata = 9;
constexpr int kValueMetadata = 4;
constexpr int kNodeOverload = 8;
constexpr int kFunctionOverload = 13;
constexpr int kFunctionDefaults = 11;

// Null unless the field is a message that may hold many others.
const pb::Descriptor* MessageIn(const pb::Descriptor& type, int number) {
  if (&type == onnx::FunctionProto::descriptor() && number == kFunctionDefaults) {
    return onnx::AttributeProto::descriptor();
  }
  const pb::FieldDescriptor* field = type.FindFieldByNumber(number);
  return field != nullptr ? field->message_type() : nullptr;
}

// Takes each message, string and unknown field off `budget`. Stops, and returns false, when that
// runs out, the stream's budget for recursion does, or the bytes are malformed.
bool CountEntries(pb::io::CodedInputStream& stream, const pb::Descriptor& type, int64_t& budget) {
  while (const uint32_t tag = stream.ReadTag()) {
    const pb::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const bool sized = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    if ((sized || field == nullptr) && --budget < 0) return false;
    if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP) return false;  // ONNX has none.
    const pb::Descriptor* inner = MessageIn(type, Wire::GetTagFieldNumber(tag));
    if (!sized || inner == nullptr) {
      if (!Wire::SkipField(&stream, tag)) return false;
      continue;
    }
    int bytes = 0;
    if (!stream.ReadVarintSizeAsInt(&bytes)) return false;
    const auto [limit, depth_left] = stream.IncrementRecursionDepthAndPushLimit(bytes);
    if (depth_left < 0 || !CountEntries(stream, *inner, budget)) return false;
    if (!stream.DecrementRecursionDepthAndPopLimit(limit)) return false;
  }
  return true;
}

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

absl::StatusOr<ModelFile> ParseBinary(const Upload& upload, ModelSource& source) {
  const absl::string_view bytes = upload.content;
  if (bytes.size() > std::numeric_limits<int>::max()) {
    return absl::ResourceExhaustedError(
        "an ONNX file must be smaller than 2 GiB: save its weights as external data");
  }
  const int size = static_cast<int>(bytes.size());
  pb::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  int64_t budget = kMaxEntries;
  const bool counted = CountEntries(stream, *onnx::ModelProto::descriptor(), budget);
  if (budget < 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the model has more than ", kMaxEntries, " nodes, names and other entries"));
  }
  if (stream.RecursionBudget() < 0) return NestedTooDeep();
  onnx::ModelProto model;
  if (!counted || !model.ParseFromArray(bytes.data(), size)) {
    return InvalidArgument("not a binary ONNX model: it is cut short, damaged or something else");
  }
  return ReadModel(model, upload, source);
}

}  // namespace gradwire
