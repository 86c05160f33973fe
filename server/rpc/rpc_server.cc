#include "server/rpc/rpc_server.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "engine/cpu/allowance.h"
#include "engine/tensor/status.h"
#include "server/access/address.h"
#include "server/log/log.h"
#include "server/rpc/poller.h"
#include "server/rpc/raw_service.h"

namespace gradwire::server {
namespace {

// What they print themselves would break a log in JSON, and any caller can make them print.
void TakeOverLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* event) {
    if (MayLogAnotherFailure()) LogWarning("gRPC: ", event->message);
  });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel /*level*/, const char* /*file*/,
                                     int /*line*/, const std::string& message) {
    if (MayLogAnotherFailure()) LogWarning("Protobuf: ", message);
  });
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const Tls& tls) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.client_ca;
  options.pem_key_cert_pairs.push_back({tls.key, tls.certificate});
  return grpc::SslServerCredentials(options);
}

void Configure(grpc::ServerBuilder& builder, const Limits& limits) {
  // gRPC gathers a whole message before we hear of it. Past this, it cancels such calls.
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(
      std::max({limits.memory_bytes / 4, 2 * limits.max_message_bytes, int64_t{32} << 20})));
  // By default a second server on the same port silently gets half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Calls check sizes themselves, so that a refusal is explained and counted like any other.
  builder.SetMaxReceiveMessageSize(-1);
  // gRPC inflates a message without limit, so a small one could claim gigabytes.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  // A stream whose client has vanished could otherwise hold a graph's turn for two hours. The
  // timeout is long, as some clients answer pings only while they are inside a gRPC call.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 300'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 300'000);
}

}  // namespace

struct RpcServer::Parts {
  Scheduler& scheduler;
  std::map<const google::protobuf::ServiceDescriptor*, RawService> services;
  std::unique_ptr<grpc::Server> server;
  std::deque<Poller> pollers;
};

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Options& options,
                                                            const Backend& backend) {
  const std::string& address = options.address;
  GW_RETURN_IF_ERROR(Within(CheckSocketIsFree(address), "cannot listen on ", address));
  TakeOverLibraryLogs();
  // Debian's Abseil is built to trace every lock that gRPC takes, in search of deadlocks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Health is among our own methods. gRPC's stock service starts threads that compete to poll the
  // sockets, which adds a hand-off, and a third to the latency, of every small call.
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  Configure(builder, backend.limits);
  if (options.connection_seconds > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, options.connection_seconds * 1000);
  }
  int port = 0;
  builder.AddListeningPort(address, CredentialsFor(options.tls), &port);

  auto parts = std::make_unique<Parts>(Parts{backend.scheduler});
  std::vector<Route> routes;
  for (const Method& method : Methods()) {
    const google::protobuf::ServiceDescriptor* descriptor = method.descriptor->service();
    const auto [entry, added] = parts->services.try_emplace(descriptor, *descriptor);
    if (added) builder.RegisterService(&entry->second);
    routes.push_back({&method, &entry->second});
  }
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues(options.polling_threads);
  for (auto& queue : queues) queue = builder.AddCompletionQueue();

  parts->server = builder.BuildAndStart();
  if (parts->server == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", address,
        IsUnixSocket(address) ? ": its folder is missing or not writable, or another file is there"
                              : ": the port is taken, or the host is not this one"));
  }
  // Spinning must not use up a small quota of CPU time, which would stall the whole process.
  const bool may_spin = cpu::UsableCores() >= 2 * options.polling_threads;
  for (auto& queue : queues) {
    parts->pollers.emplace_back(backend, std::move(queue), routes, may_spin);
  }
  return std::unique_ptr<RpcServer>(new RpcServer(std::move(parts), port));
}

RpcServer::RpcServer(std::unique_ptr<Parts> parts, int port)
    : parts_(std::move(parts)), port_(port) {}

RpcServer::~RpcServer() {
  // Time for finished replies to leave. gRPC also spends it waiting for idle clients to hang up.
  parts_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(250));
  // A worker may still be inside gRPC after its call has ended.
  parts_->scheduler.Join();
}

}  // namespace gradwire::server
