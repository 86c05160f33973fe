// From ONNX's messages to plain types.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/onnx/format/external_data.h"
#include "engine/onnx/model_file.h"
#include "engine/onnx/source.h"
#include "onnx/onnx_pb.h"

namespace gradwire {

// Leaves `model` as an outline, and gives that and its tensors to `source`.
absl::StatusOr<ModelFile> ReadModel(onnx::ModelProto& model, const Upload& upload,
                                    ModelSource& source);

// Takes the tensors out of a model's messages, one by one, so that no model is held three times.
class TensorReader {
 public:
  TensorReader(ExternalData& external, std::vector<Tensor>& taken)
      : external_(external), taken_(taken) {}

  // The result is sealed. If it is external, its elements come only with ExternalData::Fill.
  absl::StatusOr<Tensor> Take(onnx::TensorProto& proto);
  absl::StatusOr<SparseTensor> Take(onnx::SparseTensorProto& proto);

 private:
  absl::StatusOr<Tensor> TakeCoordinates(onnx::TensorProto& proto, int64_t count, DimSpan shape);

  ExternalData& external_;
  std::vector<Tensor>& taken_;
};

// The dtype and shape of a graph's input or output, with no name.
absl::StatusOr<TensorSpec> ReadType(const onnx::TypeProto& type);

// Fails unless `name` is UTF-8, as the strings of every reply must be.
absl::Status CheckName(absl::string_view name);

}  // namespace gradwire
