// A thread that takes calls from the network.
#pragma once

#include <grpcpp/completion_queue.h>

#include <chrono>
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
  // Start it after the gRPC server, and destroy it after the server's Shutdown. If it
  // `may_spin`, it stays awake between small calls that follow one another closely.
  Poller(const Backend& backend, std::unique_ptr<grpc::ServerCompletionQueue> queue,
         absl::Span<const Route> routes, bool may_spin);
  // Waits for its calls to end.
  ~Poller();

 private:
  using Clock = std::chrono::steady_clock;
  class WireCall;
  class RequestStream;

  void Listen(const Route& route);
  void Poll();
  // False once the queue has shut down.
  bool Next(void** tag, bool* ok);
  void NoteQuickAnswer();
  // Reads what has come on the sockets, without waiting.
  void CheckSockets();

  const Backend& backend_;
  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  const bool may_spin_;
  Clock::time_point last_answer_;
  Clock::time_point awake_until_;
  grpc::CompletionQueue empty_queue_;  // Nothing is ever posted to it.
  // Counts those still listening too, so it falls to 0 only after the server's Shutdown.
  int64_t calls_ = 0;
  absl::Notification drained_;
  std::thread thread_;
};

}  // namespace gradwire::server
