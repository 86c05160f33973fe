#include <algorithm>
#include <stop_token>

#include "absl/synchronization/notification.h"
#include "grpc/health/v1/health.pb.h"
#include "server/rpc/build_info.h"
#include "server/rpc/handlers.h"
#include "server/scheduling/either_stop.h"

namespace gradwire::server {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse HealthOf(const std::string& service, const Backend& backend) {
  const bool known = service.empty() || std::ranges::any_of(Methods(), [&](const Method& method) {
                       return method.descriptor->service()->full_name() == service;
                     });
  HealthCheckResponse response;
  response.set_status(backend.is_ready() ? HealthCheckResponse::SERVING
                                         : HealthCheckResponse::NOT_SERVING);
  if (!known) response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  return response;
}

void AwaitEither(const std::stop_token& first, const std::stop_token& second) {
  const EitherStop either(first, second);
  absl::Notification stopped;
  const std::stop_callback on_stop(either.token(), [&] { stopped.Notify(); });
  stopped.WaitForNotification();
}

}  // namespace

absl::Status GetServerInfo(Call& call) {
  GW_RETURN_IF_ERROR(call.Read<v1::GetServerInfoRequest>().status());
  const Backend& backend = call.backend();
  const EngineInfo engine = backend.engines.cpu_info();
  v1::ServerInfo info;
  info.set_version(kVersion);
  info.set_commit(kCommit);
  info.set_simd_target(engine.simd_target);
  for (const std::string& device : backend.engines.devices()) info.add_devices(device);
  info.set_device(backend.engines.For({}).choice.device());
  info.set_threads(engine.threads);
  v1::Limits& limits = *info.mutable_limits();
  limits.set_max_message_bytes(backend.limits.max_message_bytes);
  limits.set_max_model_bytes(backend.limits.max_model_bytes);
  limits.set_max_train_data_bytes(backend.limits.max_train_data_bytes);
  limits.set_max_call_bytes(backend.limits.max_call_bytes);
  limits.set_max_calls(backend.limits.max_calls);
  limits.set_max_trained_versions(backend.limits.max_trained_versions);
  limits.set_max_loop_trips(backend.limits.max_loop_trips);
  limits.set_max_tape_bytes(backend.limits.max_tape_bytes);
  limits.set_max_tape_seconds(backend.limits.max_tape_seconds);
  limits.set_memory_bytes(backend.limits.memory_bytes);
  call.Reply(info);
  return absl::OkStatus();
}

absl::Status CheckHealth(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<HealthCheckRequest>());
  const HealthCheckResponse response = HealthOf(request->service(), call.backend());
  if (response.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
    return absl::NotFoundError(absl::StrCat("there is no service '", request->service(), "'"));
  }
  call.Reply(response);
  return absl::OkStatus();
}

// The status changes only once, when the server starts to shut down.
absl::Status WatchHealth(Call& call) {
  GW_ASSIGN_OR_RETURN(const auto request, call.Read<HealthCheckRequest>());
  const Backend& backend = call.backend();
  const HealthCheckResponse first = HealthOf(request->service(), backend);
  GW_RETURN_IF_ERROR(call.Write(MessageWriter(first)));
  AwaitEither(call.options().stop, backend.scheduler.draining());
  if (backend.is_ready()) return absl::CancelledError("the watcher left");
  if (first.status() == HealthCheckResponse::SERVING) {
    GW_RETURN_IF_ERROR(call.Write(MessageWriter(HealthOf(request->service(), backend))));
  }
  return absl::UnavailableError("the server is shutting down");
}

}  // namespace gradwire::server
