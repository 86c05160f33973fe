// From an outline (see format/outline.h) to the files of a model.
#pragma once

#include <vector>

#include "engine/onnx/export/export.h"
#include "onnx/onnx_pb.h"

namespace gradwire {

// Each message of type T within `message`, at any depth.
template <typename T>
void Collect(google::protobuf::Message& message, std::vector<T*>& found) {
  if (message.GetDescriptor() == T::descriptor()) found.push_back(static_cast<T*>(&message));
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      Collect(*reflection.MutableMessage(&message, field), found);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      Collect(*reflection.MutableRepeatedMessage(&message, field, i), found);
    }
  }
}

absl::StatusOr<OnnxFiles> ToFiles(onnx::ModelProto outline, const std::vector<Tensor>& tensors,
                                  const ExportOptions& options);

}  // namespace gradwire
