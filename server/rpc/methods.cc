#include "server/rpc/methods.h"

#include "gradwire/v1/gradwire.pb.h"
#include "grpc/health/v1/health.pb.h"
#include "inference/inference.pb.h"
#include "server/rpc/handlers.h"

namespace gradwire::server {
namespace {

// Finds a method of the one service in the file that defines Message.
template <typename Message>
const google::protobuf::MethodDescriptor* Find(const char* name) {
  return Message::descriptor()->file()->service(0)->FindMethodByName(name);
}

template <typename Response>
MessageWriter ErrorResponse(const absl::Status& status) {
  Response response;
  response.mutable_error()->set_code(status.raw_code());
  response.mutable_error()->set_message(std::string(status.message()));
  return MessageWriter(response);
}

}  // namespace

absl::Span<const Method> Methods() {
  using enum Lane;
  using enum Method::Access;
  using enum Method::Start;
  constexpr auto kGradwire = Find<v1::Tensor>;
  constexpr auto kHealth = Find<grpc::health::v1::HealthCheckRequest>;
  constexpr auto kInference = Find<inference::ModelInferRequest>;
  static const Method methods[] = {
      {kGradwire("Evaluate"), Evaluate, kUse, kCompute, kAtOnce},
      {kGradwire("Gradient"), Gradient, kUse, kCompute, kAtOnce},
      {kGradwire("StreamEvaluate"), Evaluate, kUse, kCompute, kAtOnce,
       ErrorResponse<v1::EvaluateResponse>},
      {kGradwire("StreamGradient"), Gradient, kUse, kCompute, kAtOnce,
       ErrorResponse<v1::GradientResponse>},
      {kGradwire("InferShapes"), InferShapes, kUse, kCompute},
      {kGradwire("Profile"), ProfileCall, kRead, kCompute},
      {kGradwire("ReleaseTape"), ReleaseTape, kUse, kManage},
      {kGradwire("Train"), Train, kChange, kTrain},
      {kGradwire("StreamTrain"), StreamTrain, kChange, kTrain},
      {kGradwire("SetWeights"), SetWeights, kChange, kTrain},
      {kGradwire("ApplyGradients"), ApplyGradients, kChange, kTrain},
      {kGradwire("ListVersions"), ListVersions, kUse, kManage},
      {kGradwire("SetLabel"), SetLabel, kChange, kUpdate},
      {kGradwire("DeleteLabel"), DeleteLabel, kChange, kUpdate},
      {kGradwire("Rollback"), Rollback, kChange, kUpdate},
      {kGradwire("DeleteVersion"), DeleteVersion, kChange, kUpdate},
      {kGradwire("PutGraph"), PutGraph, kChange, kUpdate},
      {kGradwire("DescribeGraph"), DescribeGraph, kUse, kManage},
      {kGradwire("SetDevice"), SetDevice, kChange, kUpdate},
      {kGradwire("ListGraphs"), ListGraphs, kUse, kManage},
      {kGradwire("DeleteGraph"), DeleteGraph, kChange, kUpdate},
      {kGradwire("ReadWeights"), ReadWeights, kRead, kManage},
      {kGradwire("ExportGraph"), ExportGraph, kRead, kManage},
      {kGradwire("GetServerInfo"), GetServerInfo, kUse, kManage, kAtOnce},
      {kHealth("Check"), CheckHealth, kOpen, kManage, kAtOnce},
      {kHealth("Watch"), WatchHealth, kOpen, kWatch},
      {kInference("ServerLive"), ServerLive, kOpen, kManage, kAtOnce},
      {kInference("ServerReady"), ServerReady, kOpen, kManage, kAtOnce},
      {kInference("ModelReady"), ModelReady, kUse, kManage, kAtOnce},
      {kInference("ServerMetadata"), ServerMetadata, kUse, kManage},
      {kInference("ModelMetadata"), ModelMetadata, kUse, kManage},
      {kInference("ModelConfig"), ModelConfig, kUse, kManage},
      {kInference("ModelInfer"), ModelInfer, kUse, kCompute, kAtOnce},
  };
  return methods;
}

std::vector<std::string> MethodNames() {
  std::vector<std::string> names;
  for (const Method& method : Methods()) names.push_back(method.descriptor->name());
  return names;
}

}  // namespace gradwire::server
