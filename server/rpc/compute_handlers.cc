#include "absl/container/inlined_vector.h"
#include "server/rpc/handlers.h"
#include "server/rpc/tensor_decoder.h"

namespace gradwire::server {
namespace {

absl::InlinedVector<absl::string_view, 8> Views(
    const google::protobuf::RepeatedPtrField<std::string>& names) {
  return {names.begin(), names.end()};
}

template <typename Response>
MessageWriter ResponseFrom(const Version& version) {
  Response response;
  response.set_version(version.number);
  return MessageWriter(response);
}

absl::Status AddTensors(const Call& call, int field, absl::Span<const NamedTensor> tensors,
                        v1::Encoding encoding, MessageWriter& response) {
  const int64_t max_bytes = call.backend().limits.max_message_bytes;
  for (const NamedTensor& tensor : tensors) {
    GW_RETURN_IF_ERROR(response.AddTensor(field, tensor, encoding, max_bytes));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Evaluate(Call& call) {
  using Response = v1::EvaluateResponse;
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::EvaluateRequest>());
  GW_ASSIGN_OR_RETURN(const VersionPtr version, call.Pin(request->graph(), request->version()));
  TensorDecoder decoder(*version->model.graph, request);
  GW_ASSIGN_OR_RETURN(const auto inputs, decoder.Inputs(request->inputs()));
  GW_ASSIGN_OR_RETURN(const v1::Encoding encoding, decoder.ReplyEncoding(request->encoding()));

  const auto names = Views(request->outputs());
  GW_ASSIGN_OR_RETURN(const auto outputs, call.backend().engine.Evaluate(
                                              version->model, {inputs, names}, call.options()));

  MessageWriter response = ResponseFrom<Response>(*version);
  GW_RETURN_IF_ERROR(AddTensors(call, Response::kOutputsFieldNumber, outputs, encoding, response));
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status Gradient(Call& call) {
  using Response = v1::GradientResponse;
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::GradientRequest>());
  GW_ASSIGN_OR_RETURN(const VersionPtr version, call.Pin(request->graph(), request->version()));
  TensorDecoder decoder(*version->model.graph, request);
  GW_ASSIGN_OR_RETURN(const auto inputs, decoder.Inputs(request->inputs()));
  const auto wrt = Views(request->wrt());
  GradientCall gradient{.inputs = inputs, .of = request->of(), .wrt = wrt};
  if (request->has_cotangent()) {
    GW_ASSIGN_OR_RETURN(gradient.cotangent, decoder.Cotangent(request->cotangent(), request->of()));
  }
  GW_ASSIGN_OR_RETURN(const v1::Encoding encoding, decoder.ReplyEncoding(request->encoding()));

  GW_ASSIGN_OR_RETURN(const GradientResult result,
                      call.backend().engine.Gradient(version->model, gradient, call.options()));

  MessageWriter response = ResponseFrom<Response>(*version);
  GW_RETURN_IF_ERROR(
      AddTensors(call, Response::kValueFieldNumber, {&result.value, 1}, encoding, response));
  GW_RETURN_IF_ERROR(
      AddTensors(call, Response::kGradientsFieldNumber, result.gradients, encoding, response));
  call.Reply(response);
  return absl::OkStatus();
}

}  // namespace gradwire::server
