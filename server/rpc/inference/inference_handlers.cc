#include <type_traits>
#include <vector>

#include "absl/strings/numbers.h"
#include "server/rpc/build_info.h"
#include "server/rpc/handlers.h"
#include "server/rpc/inference/tensors.h"
#include "server/rpc/tensor_decoder.h"

namespace gradwire::server {
namespace {

// KServe's name for this format.
constexpr const char* kPlatform = "onnx_onnxv1";

absl::StatusOr<VersionPtr> PinModel(Call& call, const std::string& name,
                                    const std::string& version) {
  int64_t number = 0;
  const bool is_number = absl::SimpleAtoi(version, &number);
  return call.Pin(name, is_number ? Selector{number} : Selector{.label = version});
}

// ModelMetadata and ModelConfig say the same of a tensor, in other fields.
template <typename Message>
void DescribeTensors(absl::Span<const TensorSpec> specs,
                     google::protobuf::RepeatedPtrField<Message>& messages) {
  static_assert(DimSpec::kAny == -1);
  for (const TensorSpec& spec : specs) {
    Message& message = *messages.Add();
    message.set_name(spec.name);
    const std::vector<DimSpec> shape = spec.shape.value_or(std::vector<DimSpec>(1));
    if constexpr (std::is_same_v<Message, inference::ModelMetadataResponse::TensorMetadata>) {
      message.set_datatype(InferenceName(spec.dtype));
      for (const DimSpec& dim : shape) message.add_shape(dim.size);
    } else {
      message.set_data_type(ToInference(spec.dtype));
      for (const DimSpec& dim : shape) message.add_dims(dim.size);
    }
  }
}

// Ignoring one of these would give an answer to another question.
absl::Status CheckParameters(const auto& message) {
  if (message.parameters().empty()) return absl::OkStatus();
  for (const char* key : {"shared_memory_region", "classification", "sequence_id"}) {
    if (message.parameters().contains(key)) {
      return absl::UnimplementedError(absl::StrCat("the parameter '", key, "' is not supported"));
    }
  }
  return absl::OkStatus();
}

absl::Status ReplyWithOutputs(Call& call, const inference::ModelInferRequest& request,
                              int64_t version, absl::Span<const NamedTensor> outputs) {
  using Response = inference::ModelInferResponse;
  Response head;
  head.set_model_name(request.model_name());
  head.set_model_version(absl::StrCat(version));
  head.set_id(request.id());
  for (const auto& [name, tensor] : outputs) {
    Response::InferOutputTensor& output = *head.add_outputs();
    output.set_name(name);
    output.set_datatype(InferenceName(tensor.dtype()));
    output.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  }
  MessageWriter response(head);
  for (const NamedTensor& output : outputs) {
    GW_RETURN_IF_ERROR(response.AddBytes(Response::kRawOutputContentsFieldNumber, output,
                                         call.backend().limits.max_message_bytes));
  }
  call.Reply(response);
  return absl::OkStatus();
}

}  // namespace

absl::Status ServerLive(Call& call) {
  inference::ServerLiveResponse response;
  response.set_live(true);
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status ServerReady(Call& call) {
  inference::ServerReadyResponse response;
  response.set_ready(call.backend().is_ready());
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status ServerMetadata(Call& call) {
  inference::ServerMetadataResponse response;
  response.set_name("gradwire");
  response.set_version(kVersion);
  response.add_extensions("model_configuration");
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status ModelReady(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<inference::ModelReadyRequest>());
  absl::Status pinned = PinModel(call, request->name(), request->version()).status();
  if (IsNotQuick(pinned)) return pinned;
  inference::ModelReadyResponse response;
  response.set_ready(pinned.ok() && call.backend().is_ready());
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status ModelMetadata(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<inference::ModelMetadataRequest>());
  GW_ASSIGN_OR_RETURN(const VersionPtr version,
                      PinModel(call, request->name(), request->version()));
  GW_ASSIGN_OR_RETURN(const ServedGraph* const served, call.UseGraph(request->name()));
  inference::ModelMetadataResponse response;
  response.set_name(request->name());
  response.set_platform(kPlatform);
  for (const v1::Version& each : served->versions())
    response.add_versions(absl::StrCat(each.number()));
  DescribeTensors(version->model.graph->inputs(), *response.mutable_inputs());
  DescribeTensors(version->model.graph->outputs(), *response.mutable_outputs());
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status ModelConfig(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<inference::ModelConfigRequest>());
  GW_ASSIGN_OR_RETURN(const VersionPtr version,
                      PinModel(call, request->name(), request->version()));
  inference::ModelConfigResponse response;
  inference::ModelConfig& config = *response.mutable_config();
  config.set_name(request->name());
  config.set_platform(kPlatform);
  DescribeTensors(version->model.graph->inputs(), *config.mutable_input());
  DescribeTensors(version->model.graph->outputs(), *config.mutable_output());
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status ModelInfer(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<inference::ModelInferRequest>());
  GW_ASSIGN_OR_RETURN(const VersionPtr version,
                      PinModel(call, request->model_name(), request->model_version()));
  GW_RETURN_IF_ERROR(call.CheckMayName(*version, request->inputs(), request->outputs()));
  GW_RETURN_IF_ERROR(CheckParameters(*request));
  for (const auto& input : request->inputs()) {
    GW_RETURN_IF_ERROR(CheckParameters(input));
    const TensorSpec* const spec = version->model.graph->FindInput(input.name());
    if (spec != nullptr && spec->is_sparse) {
      return absl::UnimplementedError(
          absl::StrCat("input '", input.name(), "' is sparse, which only Evaluate can carry"));
    }
  }
  NameViews names;
  for (const auto& output : request->outputs()) {
    GW_RETURN_IF_ERROR(CheckParameters(output));
    names.emplace_back(output.name());
  }
  GW_ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs, DecodeInputs(request));
  GW_ASSIGN_OR_RETURN(const auto outputs, call.Evaluate(version->model, {inputs, names}));
  return ReplyWithOutputs(call, *request, version->number, outputs);
}

}  // namespace gradwire::server
