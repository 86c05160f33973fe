// One call in progress: what a handler sees, and the one path that every outcome takes.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "engine/tensor/status.h"
#include "server/rpc/backend.h"
#include "server/rpc/call_record.h"
#include "server/rpc/message_writer.h"
#include "server/rpc/methods.h"
#include "server/rpc/request_memory.h"

namespace gradwire::server {

// A handler is straight-line code, even for a stream: Read and Write block. It returns errors
// without the graph's name, and may throw. WireCall supplies the transport.
class Call {
 public:
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  const Backend& backend() const { return backend_; }
  const Caller& caller() const { return caller_; }
  // For the engine. Its `stop` fires when the client cancels, its deadline passes or it goes away.
  const CallOptions& options() const { return options_; }
  // Comes before work that is never quick. On the polling thread it fails with NeedsWorker.
  absl::Status RequireWorker() const;

  // The request, or the next message of a stream. False once the client has ended the stream; a
  // stream that breaks off is an error instead. `interrupt` ends the wait with CANCELLED, after
  // which the handler must return.
  template <typename Message>
  absl::StatusOr<Received<Message>> Read(const std::stop_token& interrupt = {});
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
  const Engines::Pair& engines() const;

  // PERMISSION_DENIED unless the caller may name these tensors. Each argument is a name, or a list
  // of names or of messages that have one.
  template <typename... Names>
  absl::Status CheckMayName(const Version& version, const Names&... names);

  // Calls `compute` with the engine that serves, once it is this call's turn among those of its
  // `kind`. See ComputeQueue.
  template <typename Function>
  std::invoke_result_t<Function, Engine&> Compute(const Model& model, absl::string_view kind,
                                                  const Function& compute);
  // The same for an Evaluate, which may be merged with others.
  absl::StatusOr<std::vector<NamedTensor>> Evaluate(const Model& model, const EvaluateCall& call);

  // Has the call logged even if it succeeds, with this text. For calls that change something.
  void Note(std::string text) { record_.note = std::move(text); }

 protected:
  Call(const Backend& backend, const Method& method) : backend_(backend), method_(method) {}

  const Method& method() const { return method_; }
  // Starts the clock, and forgets the request before, if any.
  void MarkArrival();
  std::chrono::duration<double> elapsed() const;

  // Finds out who is calling, and whether they may. It comes before the handler.
  absl::Status Authorize();
  absl::Status RunHandler(CallOptions options);
  // Whether a handler that ran under only_if_quick has to run again without it.
  static bool NeedsWorker(const absl::Status& outcome);
  // Counts a refusal, and returns it.
  absl::Status Reject(Rejection reason, absl::Status status) const;
  // Counts and logs the outcome, and returns it as the client should see it.
  absl::Status Conclude(const absl::Status& outcome);
  // Empty unless the call has failed or been logged.
  const std::string& request_id() const { return record_.request_id; }

 private:
  using Clock = CallRecord::Clock;

  // Empty if the call has none of that name.
  virtual absl::string_view Header(const char* name) const = 0;
  // The next message's bytes, which may be cleared. Null at the end of a stream.
  virtual absl::StatusOr<grpc::ByteBuffer*> Receive(const std::stop_token& interrupt) = 0;

  // False at the end of a stream.
  absl::StatusOr<bool> ReadInto(RequestMemory& memory, google::protobuf::Message& message,
                                const std::stop_token& interrupt);
  absl::Status CheckIsPublic(const Version& version, absl::string_view name) const;
  ComputeQueue::Work WorkOf(const Model& model, absl::string_view kind) const;
  // When its work has ended.
  void NoteStay(const ComputeQueue::Place& place);
  void NoteComputed(Clock::time_point began) { record_.computed = {began, Clock::now()}; }

  const Backend& backend_;
  const Method& method_;
  Caller caller_;
  CallOptions options_;
  int64_t read_size_ = 0;
  std::shared_ptr<ServedGraph> graph_;
  CallRecord record_;
};

template <typename Message>
absl::StatusOr<Received<Message>> Call::Read(const std::stop_token& interrupt) {
  auto memory = std::make_shared_for_overwrite<RequestMemory>();
  auto* const message = memory->New<Message>();
  GW_ASSIGN_OR_RETURN(const bool came, ReadInto(*memory, *message, interrupt));
  return Received<Message>{std::move(memory), came ? message : nullptr};
}

template <typename... Names>
absl::Status Call::CheckMayName(const Version& version, const Names&... names) {
  absl::Status status;
  if (caller_.role == Role::kAdmin) return status;
  const auto check = [&](const auto& self, const auto& item) -> void {
    if constexpr (std::is_convertible_v<decltype(item), absl::string_view>) {
      if (status.ok()) status = CheckIsPublic(version, item);
    } else if constexpr (requires { item.name(); }) {
      self(self, item.name());
    } else {
      for (const auto& each : item) self(self, each);
    }
  };
  (check(check, names), ...);
  return status;
}

template <typename Function>
std::invoke_result_t<Function, Engine&> Call::Compute(const Model& model, absl::string_view kind,
                                                      const Function& compute) {
  Engine& engine = *engines().serving;
  if (options_.only_if_quick) {
    const absl::Cleanup note = [this, began = Clock::now()] { NoteComputed(began); };
    return compute(engine);
  }
  ComputeQueue::Place place(backend_.scheduler.compute_queue(), WorkOf(model, kind));
  const absl::Cleanup note = [&] { NoteStay(place); };
  GW_RETURN_IF_ERROR(place.AwaitTurn(options_.stop));
  return compute(engine);
}

}  // namespace gradwire::server
