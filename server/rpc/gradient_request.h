// A GradientRequest, as the engine takes it.
#pragma once

#include <vector>

#include "engine/runtime/engine.h"
#include "server/rpc/tensor_decoder.h"

namespace gradwire::server {

// Refers to its request. It says nothing of a graph, a version, a tape or an encoding.
class DecodedGradient {
 public:
  static absl::StatusOr<DecodedGradient> Decode(const v1::GradientRequest& request,
                                                TensorDecoder& decoder);

  GradientCall call() const { return {inputs_, of_, wrt_, cotangent_, kind_, tangents_, mode_}; }

 private:
  std::vector<NamedTensor> inputs_;
  absl::string_view of_;
  NameViews wrt_;
  Tensor cotangent_;
  GradientCall::Kind kind_{};
  std::vector<NamedTensor> tangents_;
  JacobianMode mode_{};
};

}  // namespace gradwire::server
