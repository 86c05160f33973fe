#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "server/rpc/handlers.h"
#include "server/rpc/tensor_decoder.h"

namespace gradwire::server {
namespace {

constexpr int64_t kDefaultTapeSeconds = 60;

absl::InlinedVector<absl::string_view, 8> Views(
    const google::protobuf::RepeatedPtrField<std::string>& names) {
  return {names.begin(), names.end()};
}

absl::Status AddTensors(const Call& call, int field, absl::Span<const NamedTensor> tensors,
                        v1::Encoding encoding, MessageWriter& response) {
  const int64_t max_bytes = call.backend().limits.max_message_bytes;
  for (const NamedTensor& tensor : tensors) {
    GW_RETURN_IF_ERROR(response.AddTensor(field, tensor, encoding, max_bytes));
  }
  return absl::OkStatus();
}

// `tape` is empty unless one was kept.
absl::Status Reply(Call& call, const Version& version, absl::Span<const NamedTensor> outputs,
                   const std::string& tape, v1::Encoding encoding) {
  v1::EvaluateResponse head;
  head.set_version(version.number);
  if (!tape.empty()) head.set_tape(tape);
  MessageWriter response(head);
  GW_RETURN_IF_ERROR(
      AddTensors(call, v1::EvaluateResponse::kOutputsFieldNumber, outputs, encoding, response));
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status Reply(Call& call, const Version& version, const GradientResult& result,
                   v1::Encoding encoding) {
  using Response = v1::GradientResponse;
  Response head;
  head.set_version(version.number);
  MessageWriter response(head);
  GW_RETURN_IF_ERROR(
      AddTensors(call, Response::kValueFieldNumber, {&result.value, 1}, encoding, response));
  GW_RETURN_IF_ERROR(
      AddTensors(call, Response::kGradientsFieldNumber, result.gradients, encoding, response));
  call.Reply(response);
  return absl::OkStatus();
}

absl::StatusOr<GradientCall::Kind> DecodeKind(v1::GradientRequest::Kind kind) {
  using Request = v1::GradientRequest;
  using enum GradientCall::Kind;
  switch (kind) {
    case Request::KIND_UNSPECIFIED:
    case Request::VJP:
      return kVjp;
    case Request::PER_EXAMPLE:
      return kPerExample;
    case Request::JVP:
      return kJvp;
    case Request::JACOBIAN:
      return kJacobian;
    case Request::HESSIAN:
      return kHessian;
    case Request::HVP:
      return kHvp;
    case Request::MIXED:
      return kMixed;
    default:
      return InvalidArgument("there is no kind numbered ", kind);
  }
}

absl::StatusOr<JacobianMode> DecodeMode(v1::GradientRequest::Mode mode) {
  switch (mode) {
    case v1::GradientRequest::MODE_UNSPECIFIED:
      return JacobianMode::kAuto;
    case v1::GradientRequest::FORWARD:
      return JacobianMode::kForward;
    case v1::GradientRequest::REVERSE:
      return JacobianMode::kReverse;
    default:
      return InvalidArgument("mode must be FORWARD or REVERSE, not ", mode);
  }
}

absl::StatusOr<TapeStore::Clock::duration> DecodeTtl(const v1::EvaluateRequest::KeepTape& keep,
                                                     int64_t max_seconds) {
  if (!keep.has_ttl()) return std::chrono::seconds(std::min(kDefaultTapeSeconds, max_seconds));
  const std::chrono::duration<double> ttl(static_cast<double>(keep.ttl().seconds()) +
                                          keep.ttl().nanos() * 1e-9);
  if (ttl.count() <= 0 || ttl > std::chrono::seconds(max_seconds)) {
    return InvalidArgument("keep_tape.ttl must be above 0 and at most ", max_seconds,
                           " seconds (--max-tape-seconds), not ", ttl.count());
  }
  return std::chrono::ceil<TapeStore::Clock::duration>(ttl);
}

absl::Status EvaluateAndKeepTape(Call& call, const v1::EvaluateRequest& request,
                                 const VersionPtr& version, const EvaluateCall& evaluate,
                                 v1::Encoding encoding) {
  const Backend& backend = call.backend();
  const v1::EvaluateRequest::KeepTape& keep = request.keep_tape();
  GW_ASSIGN_OR_RETURN(const auto ttl, DecodeTtl(keep, backend.limits.max_tape_seconds));
  GW_RETURN_IF_ERROR(call.RequireWorker());
  GW_ASSIGN_OR_RETURN(auto tape,
                      KeptTape::Record(backend.engine, version->model, evaluate, keep.of(),
                                       Views(keep.wrt()), call.options().stop));
  const std::vector<NamedTensor> outputs = tape->TakeOutputs();
  GW_ASSIGN_OR_RETURN(const std::string handle,
                      backend.tapes.Keep(std::move(tape), request.graph(), version, ttl));
  const absl::Status replied = Reply(call, *version, outputs, handle, encoding);
  if (!replied.ok()) backend.tapes.Release(handle).IgnoreError();
  return replied;
}

// Finds a tape, and makes the call one about its graph.
absl::StatusOr<TapeStore::Origin> UseTape(Call& call, const std::string& handle) {
  GW_ASSIGN_OR_RETURN(TapeStore::Origin origin, call.backend().tapes.Find(handle));
  call.UseGraph(origin.graph).IgnoreError();  // A tape outlives a graph that is deleted.
  return origin;
}

absl::Status CheckTapeFields(const v1::GradientRequest& request, const std::string& graph) {
  using Request = v1::GradientRequest;
  const std::pair<const char*, bool> fields[] = {
      {"version", request.version() != 0},
      {"inputs", !request.inputs().empty()},
      {"of", !request.of().empty()},
      {"wrt", !request.wrt().empty()},
      {"kind", request.kind() != Request::KIND_UNSPECIFIED && request.kind() != Request::VJP},
      {"tangents", !request.tangents().empty()},
      {"mode", request.mode() != Request::MODE_UNSPECIFIED},
  };
  for (const auto& [name, is_set] : fields) {
    if (!is_set) continue;
    return InvalidArgument("`", name,
                           "` does not go with `tape`, which gives the VJP that keep_tape named");
  }
  if (request.graph().empty() || request.graph() == graph) return absl::OkStatus();
  return InvalidArgument("the tape is of this graph, not of '", request.graph(), "'");
}

absl::Status GradientOnTape(Call& call, const std::shared_ptr<const v1::GradientRequest>& request) {
  GW_RETURN_IF_ERROR(call.RequireWorker());
  GW_ASSIGN_OR_RETURN(const TapeStore::Origin origin, UseTape(call, request->tape()));
  GW_RETURN_IF_ERROR(CheckTapeFields(*request, origin.graph));
  TensorDecoder decoder(*origin.version->model.graph, request);
  Tensor cotangent;
  if (request->has_cotangent()) {
    GW_ASSIGN_OR_RETURN(cotangent, decoder.Cotangent(request->cotangent(), origin.value_type));
  }
  GW_ASSIGN_OR_RETURN(const v1::Encoding encoding, decoder.ReplyEncoding(request->encoding()));
  GW_ASSIGN_OR_RETURN(const GradientResult result,
                      call.backend().tapes.Backward(request->tape(), cotangent,
                                                    request->release_tape(), call.options().stop));
  return Reply(call, *origin.version, result, encoding);
}

}  // namespace

absl::Status Evaluate(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::EvaluateRequest>());
  GW_ASSIGN_OR_RETURN(const VersionPtr version, call.Pin(request->graph(), request->version()));
  TensorDecoder decoder(*version->model.graph, request);
  GW_ASSIGN_OR_RETURN(const auto inputs, decoder.Inputs(request->inputs()));
  GW_ASSIGN_OR_RETURN(const v1::Encoding encoding, decoder.ReplyEncoding(request->encoding()));
  const auto names = Views(request->outputs());
  const EvaluateCall evaluate{inputs, names};
  if (request->has_keep_tape())
    return EvaluateAndKeepTape(call, *request, version, evaluate, encoding);

  GW_ASSIGN_OR_RETURN(const auto outputs,
                      call.backend().engine.Evaluate(version->model, evaluate, call.options()));
  return Reply(call, *version, outputs, /*tape=*/"", encoding);
}

absl::Status Gradient(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::GradientRequest>());
  if (!request->tape().empty()) return GradientOnTape(call, request);
  if (request->release_tape()) return InvalidArgument("`release_tape` needs a `tape`");

  GW_ASSIGN_OR_RETURN(const VersionPtr version, call.Pin(request->graph(), request->version()));
  TensorDecoder decoder(*version->model.graph, request);
  GW_ASSIGN_OR_RETURN(const auto inputs, decoder.Inputs(request->inputs()));
  GW_ASSIGN_OR_RETURN(const auto tangents, decoder.Tangents(request->tangents(), inputs));
  const auto wrt = Views(request->wrt());
  GradientCall gradient{.inputs = inputs, .of = request->of(), .wrt = wrt, .tangents = tangents};
  GW_ASSIGN_OR_RETURN(gradient.kind, DecodeKind(request->kind()));
  GW_ASSIGN_OR_RETURN(gradient.mode, DecodeMode(request->mode()));
  if (request->has_cotangent()) {
    GW_ASSIGN_OR_RETURN(gradient.cotangent, decoder.Cotangent(request->cotangent(), request->of()));
  }
  GW_ASSIGN_OR_RETURN(const v1::Encoding encoding, decoder.ReplyEncoding(request->encoding()));

  GW_ASSIGN_OR_RETURN(const GradientResult result,
                      call.backend().engine.Gradient(version->model, gradient, call.options()));
  return Reply(call, *version, result, encoding);
}

absl::Status ReleaseTape(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<v1::ReleaseTapeRequest>());
  GW_RETURN_IF_ERROR(UseTape(call, request->tape()).status());
  GW_RETURN_IF_ERROR(call.backend().tapes.Release(request->tape()));
  call.Reply(google::protobuf::Empty());
  return absl::OkStatus();
}

}  // namespace gradwire::server
