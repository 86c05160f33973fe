#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <limits>

#include "engine/onnx/expansion.h"
#include "engine/onnx/format/newer_fields.h"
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

}  // namespace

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
