#include "server/rpc/methods.h"

#include "gradwire/v1/gradwire.pb.h"
#include "grpc/health/v1/health.pb.h"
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
  using enum Method::Start;
  constexpr auto kGradwire = Find<v1::Tensor>;
  constexpr auto kHealth = Find<grpc::health::v1::HealthCheckRequest>;
  static const Method methods[] = {
      {kGradwire("Evaluate"), Evaluate, kCompute, kAtOnce},
      {kGradwire("Gradient"), Gradient, kCompute, kAtOnce},
      {kGradwire("StreamEvaluate"), Evaluate, kCompute, kAtOnce,
       ErrorResponse<v1::EvaluateResponse>},
      {kGradwire("StreamGradient"), Gradient, kCompute, kAtOnce,
       ErrorResponse<v1::GradientResponse>},
      {kGradwire("InferShapes"), InferShapes, kCompute},
      {kGradwire("ReleaseTape"), ReleaseTape, kManage},
      {kGradwire("Train"), Train, kTrain},
      {kGradwire("StreamTrain"), StreamTrain, kTrain},
      {kGradwire("SetWeights"), SetWeights, kTrain},
      {kGradwire("ApplyGradients"), ApplyGradients, kTrain},
      {kGradwire("ListVersions"), ListVersions, kManage},
      {kGradwire("SetLabel"), SetLabel, kManage},
      {kGradwire("DeleteLabel"), DeleteLabel, kManage},
      {kGradwire("Rollback"), Rollback, kManage},
      {kGradwire("DeleteVersion"), DeleteVersion, kManage},
      {kGradwire("PutGraph"), PutGraph, kManage},
      {kGradwire("DescribeGraph"), DescribeGraph, kManage},
      {kGradwire("SetDevice"), SetDevice, kManage},
      {kGradwire("ListGraphs"), ListGraphs, kManage},
      {kGradwire("DeleteGraph"), DeleteGraph, kManage},
      {kGradwire("ReadWeights"), ReadWeights, kManage},
      {kGradwire("ExportGraph"), ExportGraph, kManage},
      {kGradwire("GetServerInfo"), GetServerInfo, kManage, kAtOnce},
      {kHealth("Check"), CheckHealth, kManage, kAtOnce},
      {kHealth("Watch"), WatchHealth, kWatch},
  };
  return methods;
}

std::vector<std::string> MethodNames() {
  std::vector<std::string> names;
  for (const Method& method : Methods()) names.push_back(method.descriptor->name());
  return names;
}

}  // namespace gradwire::server
