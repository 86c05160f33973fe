#include "server/rpc/call.h"

#include <exception>
#include <new>
#include <utility>

#include "server/rpc/text.h"

namespace gradwire::server {
namespace {

absl::Status WorkerRequired() { return absl::UnavailableError("the call needs a worker"); }

}  // namespace

absl::Status Call::RequireWorker() const {
  return options_.only_if_quick ? WorkerRequired() : absl::OkStatus();
}

bool Call::NeedsWorker(const absl::Status& outcome) {
  return !outcome.ok() && (IsNotQuick(outcome) || outcome == WorkerRequired());
}

absl::StatusOr<bool> Call::ReadInto(RequestMemory& memory, google::protobuf::Message& message,
                                    const std::stop_token& interrupt) {
  GW_ASSIGN_OR_RETURN(grpc::ByteBuffer* const bytes, Receive(interrupt));
  if (bytes == nullptr) return false;
  const Limits& limits = backend_.limits;
  read_size_ = static_cast<int64_t>(bytes->Length());
  if (read_size_ > limits.max_message_bytes) {
    return Reject(Rejection::kSize,
                  absl::ResourceExhaustedError(absl::StrCat("the request has ", read_size_,
                                                            " bytes; --max-message-bytes is ",
                                                            limits.max_message_bytes)));
  }
  constexpr int64_t kMaxOpenBytes = 1024;  // These hold a name at most, and need no token.
  if (method_.access == Method::Access::kOpen && read_size_ > kMaxOpenBytes) {
    return Reject(Rejection::kSize, absl::ResourceExhaustedError(absl::StrCat(
                                        "a health check has at most ", kMaxOpenBytes, " bytes")));
  }
  GW_RETURN_IF_ERROR(memory.Parse(*bytes, limits.max_call_bytes, message));
  if (!options_.only_if_quick) bytes->Clear();  // Or else a second run may need them.
  return true;
}

absl::StatusOr<ServedGraph*> Call::UseGraph(const std::string& name) {
  record_.graph = name;
  GW_ASSIGN_OR_RETURN(graph_, backend_.registry.Find(name));
  return graph_.get();
}

absl::StatusOr<VersionPtr> Call::Pin(const std::string& name, Selector selector) {
  GW_ASSIGN_OR_RETURN(ServedGraph* const graph, UseGraph(name));
  return graph->Pin(selector, options_.only_if_quick);
}

const Engines::Pair& Call::engines() const {
  const bool has_choice = graph_ != nullptr && !backend_.engines.plugins().empty();
  return backend_.engines.For(has_choice ? graph_->device() : v1::DeviceChoice());
}

// The error is the same whether or not there is such a tensor.
absl::Status Call::CheckIsPublic(const Version& version, absl::string_view name) const {
  if (name.empty() || version.lineage->IsPublic(name)) return absl::OkStatus();
  return Reject(Rejection::kRole,
                absl::PermissionDeniedError(absl::StrCat(
                    "a user's token may name only inputs, outputs and exposed tensors, and '", name,
                    "' is none of those")));
}

ComputeQueue::Work Call::WorkOf(const Model& model, absl::string_view kind) const {
  const Plugin* const plugin = engines().plugin;
  return {model.graph->id(), kind, read_size_,
          plugin != nullptr ? plugin->name() : absl::string_view()};
}

void Call::NoteStay(const ComputeQueue::Place& place) {
  if (place.was_refused()) return backend_.metrics.RecordRejection(Rejection::kCalls);
  NoteComputed(place.began());
  record_.calls_led = place.calls_led();
}

absl::StatusOr<std::vector<NamedTensor>> Call::Evaluate(const Model& model,
                                                        const EvaluateCall& call) {
  if (options_.only_if_quick) {
    record_.calls_led = 1;
    return Compute(model, "",
                   [&](Engine& engine) { return engine.Evaluate(model, call, options_); });
  }
  ComputeQueue::Place place(backend_.scheduler.compute_queue(), WorkOf(model, "Evaluate"));
  const absl::Cleanup note = [&] { NoteStay(place); };
  return place.Evaluate(*engines().serving, model, call, options_.stop);
}

void Call::MarkArrival() {
  record_ = {.arrival = Clock::now()};
  graph_.reset();
}

std::chrono::duration<double> Call::elapsed() const { return Clock::now() - record_.arrival; }

absl::Status Call::Authorize() {
  using enum Method::Access;
  if (backend_.tokens != nullptr && method_.access != kOpen) {
    const absl::StatusOr<Caller> caller = backend_.tokens->Identify(Header("authorization"));
    if (!caller.ok()) return Reject(Rejection::kToken, caller.status());
    caller_ = *caller;
  }
  const std::string& name = method_.descriptor->name();
  if (method_.access > kUse && caller_.role != Role::kAdmin) {
    return Reject(Rejection::kRole, absl::PermissionDeniedError(name + " needs an admin's token"));
  }
  if (method_.access == kChange && backend_.is_replica) {
    return absl::FailedPreconditionError(
        absl::StrCat("this server is a read-only replica: send ", name, " to its trainer"));
  }
  return absl::OkStatus();
}

absl::Status Call::RunHandler(CallOptions options) {
  if (options.stop.stop_requested()) return absl::CancelledError("cancelled while queued");
  options_ = std::move(options);
  absl::Status outcome;
  try {
    outcome = method_.handler(*this);
  } catch (const std::bad_alloc&) {
    outcome = absl::ResourceExhaustedError("the server is out of memory");
  } catch (const std::exception& error) {
    outcome = absl::InternalError(error.what());
  }
  if (NeedsWorker(outcome)) record_.computed.reset();
  return outcome;
}

absl::Status Call::Reject(Rejection reason, absl::Status status) const {
  backend_.metrics.RecordRejection(reason);
  return status;
}

absl::Status Call::Conclude(const absl::Status& outcome) {
  GraphMetrics& metrics =
      graph_ != nullptr && !graph_->deleted() ? graph_->metrics() : backend_.metrics.no_graph();
  record_.Report(method_, outcome, metrics, [this](const char* name) { return Header(name); });
  if (outcome.ok()) return outcome;
  const std::string& graph = record_.graph;
  const absl::Status named = graph.empty() ? outcome : Within(outcome, "graph '", graph, "'");
  return {outcome.code(), StatusMessage(named.message())};
}

}  // namespace gradwire::server
