// A thread that takes calls from the network.
#pragma once

#include <grpcpp/completion_queue.h>

#include <cstdint>
#include <memory>
#include <thread>

#include "absl/synchronization/notification.h"
#include "absl/types/span.h"
#include "server/rpc/backend.h"
#include "server/rpc/methods.h"

namespace gradwire::server {

class RawService;

// A method and the service that it is registered under.
struct Route {
  const Method* method;
  RawService* service;
};

// Owns one completion queue and the calls that arrive on it.
class Poller {
 public:
  // Start it after the gRPC server, and destroy it after the server's Shutdown.
  Poller(const Backend& backend, std::unique_ptr<grpc::ServerCompletionQueue> queue,
         absl::Span<const Route> routes);
  // Waits for its calls to end.
  ~Poller();

 private:
  class WireCall;
  class RequestStream;

  void Listen(const Route& route);
  void Poll();
  // Reads what has come on the sockets, without waiting.
  void CheckSockets();

  const Backend& backend_;
  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  grpc::CompletionQueue empty_queue_;  // Nothing is ever posted to it.
  // Counts those still listening too, so it falls to 0 only after the server's Shutdown.
  int64_t calls_ = 0;
  absl::Notification drained_;
  std::thread thread_;
};

}  // namespace gradwire::server
