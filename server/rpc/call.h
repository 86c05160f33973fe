// One call in progress: what a handler sees, and the one path that every outcome takes.
#pragma once

#include <google/protobuf/arena.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "engine/tensor/status.h"
#include "server/rpc/backend.h"
#include "server/rpc/message_writer.h"
#include "server/rpc/methods.h"

namespace gradwire::server {

// A handler is straight-line code, even for a stream: Read and Write block. It returns errors
// without the graph's name, and may throw. WireCall supplies the transport.
class Call {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  const Backend& backend() const { return backend_; }
  // For the engine. Its `stop` fires when the client cancels, its deadline passes or it goes away.
  const CallOptions& options() const { return options_; }
  // Comes before work that is never quick. On the polling thread it fails with NeedsWorker.
  absl::Status RequireWorker() const;

  // The request, or the next message of a stream. Null once the client has ended the stream; a
  // stream that breaks off is an error instead. `interrupt` ends the wait with CANCELLED, after
  // which the handler must return.
  template <typename Message>
  absl::StatusOr<std::shared_ptr<const Message>> Read(const std::stop_token& interrupt = {});
  // The size on the wire of the message last read.
  int64_t read_size() const { return read_size_; }

  // Sends a message of a response stream. Fails if the client is gone. One thread may write
  // while another reads.
  virtual absl::Status Write(const MessageWriter& message) = 0;
  // Sets the last or only response, which is sent if the handler returns OK.
  virtual void Reply(const MessageWriter& message) = 0;
  void Reply(const google::protobuf::MessageLite& message) { Reply(MessageWriter(message)); }

  // Says which graph the call is about, for its error, its log line and its metrics. The result
  // is valid for the rest of the call.
  absl::StatusOr<ServedGraph*> UseGraph(const std::string& name);
  // UseGraph, and then the version that a request chooses.
  absl::StatusOr<VersionPtr> Pin(const auto& request) {
    return Pin(request.graph(), {request.version(), request.label()});
  }
  absl::StatusOr<VersionPtr> Pin(const std::string& name, Selector selector);
  // Those of that graph's device.
  const Engines::Pair& UseEngines();
  // The one that serves. It refuses the call if those waiting for devices could crowd out the
  // CPU's.
  absl::StatusOr<Engine*> AdmitToEngine();

  // Has the call logged even if it succeeds, with this text. For calls that change something.
  void Note(std::string text) { note_ = std::move(text); }

 protected:
  Call(const Backend& backend, const Method& method) : backend_(backend), method_(method) {}

  const Method& method() const { return method_; }
  // Starts the clock, and forgets the request before, if any.
  void MarkArrival();
  std::chrono::duration<double> elapsed() const;

  absl::Status RunHandler(CallOptions options);
  // Whether a handler that ran under only_if_quick has to run again without it.
  static bool NeedsWorker(const absl::Status& outcome);
  // Counts and logs the outcome, and returns it as the client should see it.
  absl::Status Conclude(const absl::Status& outcome);

 private:
  // A call that may wait on the disk or on a device leaves its place in the lane to others.
  void LendPlace();

  // Returns the message's size on the wire, or nothing at the end of a stream.
  virtual absl::StatusOr<std::optional<int64_t>> ReadInto(google::protobuf::MessageLite& message,
                                                          const std::stop_token& interrupt) = 0;

  const Backend& backend_;
  const Method& method_;
  std::chrono::steady_clock::time_point arrival_;
  CallOptions options_;
  int64_t read_size_ = 0;
  std::string graph_name_;
  std::shared_ptr<ServedGraph> graph_;
  std::string note_;
  WorkerPool::Loan loan_;
};

template <typename Message>
absl::StatusOr<std::shared_ptr<const Message>> Call::Read(const std::stop_token& interrupt) {
  // One allocation holds the whole of a small message.
  struct Storage {
    alignas(std::max_align_t) char first_block[896];
    google::protobuf::Arena arena{first_block, sizeof first_block};
  };
  const auto storage = std::make_shared<Storage>();
  auto* message = google::protobuf::Arena::CreateMessage<Message>(&storage->arena);
  GW_ASSIGN_OR_RETURN(const std::optional<int64_t> size, ReadInto(*message, interrupt));
  if (!size) return nullptr;
  read_size_ = *size;
  return std::shared_ptr<const Message>(storage, message);
}

}  // namespace gradwire::server
