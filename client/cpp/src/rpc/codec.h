// Translates between the library's structs and the proto's messages.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "gradwire/messages.h"
#include "gradwire/v1/gradwire.pb.h"

namespace gradwire::client::internal {

using TensorProtos = google::protobuf::RepeatedPtrField<v1::Tensor>;

template <typename Request>
Request RequestFor(const std::string& graph, const VersionChoice& version) {
  Request request;
  request.set_graph(graph);
  request.set_version(version.number);
  request.set_label(version.label);
  return request;
}

absl::Status Encode(const std::string& name, const Tensor& tensor, v1::Tensor& proto);
absl::Status Encode(const Tensors& tensors, TensorProtos& protos);
// As tensors without elements.
void Encode(const std::map<std::string, Shape>& shapes, TensorProtos& protos);
absl::StatusOr<v1::EvaluateRequest> Encode(const std::string& graph, const Tensors& inputs,
                                           const EvaluateOptions& options);
absl::StatusOr<v1::GradientRequest> Encode(const std::string& graph, const Tensors& inputs,
                                           const GradientOptions& options);

// The response of a stream may hold an error instead, which these give as their status.
absl::StatusOr<VersionedTensors> Decode(const v1::EvaluateResponse& response);
absl::StatusOr<GradientResult> Decode(const v1::GradientResponse& response, GradientKind kind);

absl::StatusOr<Tensor> Decode(const v1::Tensor& proto);
TensorSpec Decode(const v1::TensorSpec& spec);
Version Decode(const v1::Version& version);
GraphInfo Decode(const v1::Graph& graph);
ServerInfo Decode(const v1::ServerInfo& info);
TrainProgress Decode(const v1::TrainProgress& progress);
TrainResult Decode(const v1::TrainResponse& response);

}  // namespace gradwire::client::internal
