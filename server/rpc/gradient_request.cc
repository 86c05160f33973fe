#include "server/rpc/gradient_request.h"

#include "engine/tensor/status.h"

namespace gradwire::server {
namespace {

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

}  // namespace

absl::StatusOr<DecodedGradient> DecodedGradient::Decode(const v1::GradientRequest& request,
                                                        TensorDecoder& decoder) {
  DecodedGradient decoded;
  decoded.of_ = request.of();
  decoded.wrt_ = Views(request.wrt());
  GW_ASSIGN_OR_RETURN(decoded.inputs_, decoder.Inputs(request.inputs()));
  GW_ASSIGN_OR_RETURN(decoded.tangents_, decoder.Tangents(request.tangents(), decoded.inputs_));
  GW_ASSIGN_OR_RETURN(decoded.kind_, DecodeKind(request.kind()));
  GW_ASSIGN_OR_RETURN(decoded.mode_, DecodeMode(request.mode()));
  if (request.has_cotangent()) {
    GW_ASSIGN_OR_RETURN(decoded.cotangent_, decoder.Cotangent(request.cotangent(), request.of()));
  }
  return decoded;
}

}  // namespace gradwire::server
