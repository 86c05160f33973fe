#include "server/rpc/poller.h"

#include <grpc/grpc.h>

#include <atomic>
#include <stop_token>
#include <utility>

#include "server/rpc/call.h"
#include "server/rpc/raw_service.h"

namespace gradwire::server {
namespace {

// A larger request takes longer to decode than to hand to a worker.
constexpr size_t kMaxQuickRequestBytes = 64 << 10;
// A call that finds no listener waits in a slower queue inside gRPC.
constexpr int kListenersPerQuickMethod = 32;

}  // namespace

// A Call over a completion queue. Its On... methods run on the polling thread. Its handler runs
// there too if it is quick, and otherwise on a worker, which must not touch it after Finish.
class Poller::WireCall : public Call {
 public:
  // The tag of an operation on the queue.
  struct Event {
    WireCall* call;
    void (WireCall::*handle)(bool ok);
  };

  // It deletes itself when gRPC has finished with it.
  WireCall(Poller& poller, const Route& route)
      : Call(poller.backend_, *route.method), poller_(poller), route_(route) {
    ++poller_.calls_;
    context_.AsyncNotifyWhenDone(&closed_);
    route.service->Await(*method().descriptor, context_, incoming_, stream_, *poller.queue_,
                         &arrived_);
  }

  absl::Status Write(const MessageWriter& message) override {
    const Transfer sent =
        Await(writing_, [&](void* tag) { stream_.Write(message.ToByteBuffer(), tag); });
    return sent == Transfer::kDone ? absl::OkStatus() : BrokenStream();
  }

  void Reply(const MessageWriter& message) override { message.ToByteBuffer().Swap(&reply_); }

 protected:
  ~WireCall() override = default;

  // What a RequestStream does otherwise.
  virtual void Open() { Serve(); }
  virtual void Respond(const absl::Status& status) { End(status); }

  // Runs the handler, and then Respond.
  void Serve() {
    MarkArrival();
    if (const absl::Status allowed = Authorize(); !allowed.ok()) return Finish(allowed);
    if (!AnswerAtOnce()) HandOff();
  }

  // Ends the RPC, after the reply if there is one.
  void End(const absl::Status& status) {
    if (!request_id().empty()) context_.AddTrailingMetadata(kRequestIdHeader, request_id());
    if (status.ok() && reply_.Valid()) {
      stream_.WriteAndFinish(reply_, {}, grpc::Status::OK, &finished_);
    } else {
      stream_.Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())},
                     &finished_);
    }
  }

  // OnClosed will stop the call as well, but maybe not before the handler has gone on to publish.
  absl::Status BrokenStream() {
    stop_.request_stop();
    return absl::CancelledError("the stream broke off");
  }

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes): RequestStream drives these too.
  Poller& poller_;
  grpc::ServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer reply_;
  std::stop_source stop_{std::nostopstate};  // A unary call that is quick needs no state here.
  // NOLINTEND(misc-non-private-member-variables-in-classes)

 private:
  enum class Transfer : uint8_t { kUnderWay, kDone, kFailed, kInterrupted };

  // Reads, or writes, for a call that is handed off.
  struct Direction {
    Event finished;
    std::atomic<Transfer> transfer = Transfer::kDone;

    void Settle(Transfer outcome) {
      Transfer expected = Transfer::kUnderWay;
      if (transfer.compare_exchange_strong(expected, outcome)) transfer.notify_one();
    }
  };

  void OnArrived(bool ok) {
    if (!ok) {
      // The server is shutting down, and a call that never began gets no other event.
      Destroy();
      return;
    }
    Open();
    poller_.Listen(route_);  // After the reply, which is the more urgent.
  }

  bool AnswerAtOnce() {
    if (method().start != Method::Start::kAtOnce) return false;
    if (incoming_.Length() > kMaxQuickRequestBytes) return false;
    const absl::Status outcome = RunHandler({.only_if_quick = true});
    if (NeedsWorker(outcome)) return false;
    Finish(outcome);
    poller_.NoteQuickAnswer();
    return true;
  }

  void HandOff() {
    if (!stop_.stop_possible()) stop_ = std::stop_source();
    const absl::Status admitted = backend().scheduler.Submit(
        method().lane, {.work = [this] { outcome_ = RunHandler({.stop = stop_.get_token()}); },
                        .reply = [this] { Finish(outcome_); }});
    if (admitted.ok()) return;
    Finish(absl::IsResourceExhausted(admitted) ? Reject(Rejection::kCalls, admitted) : admitted);
  }

  absl::string_view Header(const char* name) const override {
    const auto& headers = context_.client_metadata();
    const auto found = headers.find(name);
    if (found == headers.end()) return {};
    return {found->second.data(), found->second.size()};
  }

  absl::StatusOr<grpc::ByteBuffer*> Receive(const std::stop_token& interrupt) override {
    const bool has_request =
        !method().descriptor->client_streaming() || method().error_response != nullptr;
    const Transfer read =
        has_request ? Transfer::kDone
                    : Await(reading_, [&](void* tag) { stream_.Read(&incoming_, tag); }, interrupt);
    if (read == Transfer::kInterrupted) return absl::CancelledError("the read was interrupted");
    if (read == Transfer::kFailed) {
      // Half an upload must never pass for a whole one.
      if (grpc_call_failed_before_recv_message(context_.c_call())) return BrokenStream();
      return nullptr;
    }
    return &incoming_;
  }

  // Starts one operation on the stream, from a worker, and waits for it. One that is interrupted
  // goes on until the call ends.
  Transfer Await(Direction& direction, absl::FunctionRef<void(void* tag)> start,
                 const std::stop_token& interrupt = {}) {
    direction.transfer = Transfer::kUnderWay;
    ++final_events_;
    start(&direction.finished);
    const std::stop_callback on_interrupt(interrupt,
                                          [&] { direction.Settle(Transfer::kInterrupted); });
    direction.transfer.wait(Transfer::kUnderWay);
    return direction.transfer;
  }

  template <Direction WireCall::* kDirection>
  void OnTransferred(bool ok) {
    (this->*kDirection).Settle(ok ? Transfer::kDone : Transfer::kFailed);
    OnFinalEvent(ok);
  }

  void Finish(const absl::Status& outcome) {
    Respond(Conclude(absl::IsCancelled(outcome) && AtDeadline()
                         ? absl::DeadlineExceededError("stopped at the client's deadline")
                         : outcome));
  }

  // A client that reaches its deadline just cancels, a little ahead of our copy of that deadline:
  // the timeout travelled, and was rounded up by as much as 1%.
  bool AtDeadline() const {
    const auto left = context_.deadline() - std::chrono::system_clock::now();
    return left < std::chrono::duration<double>(0.02) + elapsed() / 100;
  }

  void OnClosed(bool ok) {
    if (context_.IsCancelled()) stop_.request_stop();
    OnFinalEvent(ok);
  }

  void OnFinalEvent(bool /*ok*/) {
    if (--final_events_ == 0) Destroy();
  }

  void Destroy() {
    Poller& poller = poller_;
    delete this;
    if (--poller.calls_ == 0) poller.drained_.Notify();
  }

  const Route route_;

  // Only for a call that is handed off.
  Direction reading_{{this, &WireCall::OnTransferred<&WireCall::reading_>}};
  Direction writing_{{this, &WireCall::OnTransferred<&WireCall::writing_>}};
  absl::Status outcome_;

  Event arrived_{this, &WireCall::OnArrived};
  // These two come in either order.
  Event closed_{this, &WireCall::OnClosed};
  Event finished_{this, &WireCall::OnFinalEvent};
  std::atomic<int> final_events_ = 2;  // And one for each transfer under way.
};

// An RPC in which each request is a call of its own. It reads a request, serves it, writes the
// response and starts over, so it has one operation under way at a time and holds no thread between
// requests. A client that does not read holds up only itself.
class Poller::RequestStream final : public WireCall {
 public:
  using WireCall::WireCall;

 protected:
  void Open() override {
    stop_ = std::stop_source();  // A cancellation may come between two requests.
    stream_.Read(&incoming_, &read_);
  }

  void Respond(const absl::Status& status) override {
    // At shutdown the client has to find another server, and without a token nothing will work.
    if (absl::IsUnavailable(status) || absl::IsUnauthenticated(status)) {
      End(status);
      return;
    }
    if (!status.ok()) Reply(method().error_response(status));
    stream_.Write(reply_, &written_);
  }

 private:
  using Handler = decltype(Event::handle);

  ~RequestStream() override = default;

  void OnRead(bool ok) { ok ? Serve() : End(absl::OkStatus()); }

  void OnWritten(bool ok) {
    incoming_.Clear();
    reply_.Clear();
    ok ? stream_.Read(&incoming_, &read_) : End(BrokenStream());
    poller_.CheckSockets();  // Or a backlog of requests would keep other clients unheard.
  }

  Event read_{this, static_cast<Handler>(&RequestStream::OnRead)};
  Event written_{this, static_cast<Handler>(&RequestStream::OnWritten)};
};

Poller::Poller(const Backend& backend, std::unique_ptr<grpc::ServerCompletionQueue> queue,
               absl::Span<const Route> routes, bool may_spin)
    : backend_(backend), queue_(std::move(queue)), may_spin_(may_spin) {
  for (const Route& route : routes) {
    const bool quick = route.method->start == Method::Start::kAtOnce;
    for (int i = 0; i < (quick ? kListenersPerQuickMethod : 1); ++i) Listen(route);
  }
  thread_ = std::thread([this] { Poll(); });
}

Poller::~Poller() {
  // Nothing may be started on a queue after its Shutdown.
  drained_.WaitForNotification();
  queue_->Shutdown();
  thread_.join();
}

void Poller::Listen(const Route& route) {
  if (route.method->error_response != nullptr) {
    new RequestStream(*this, route);
  } else {
    new WireCall(*this, route);
  }
}

// gRPC polls only for a queue that has no event ready, but then polls every socket of the process.
void Poller::CheckSockets() {
  void* tag = nullptr;
  bool ok = false;
  empty_queue_.AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
}

// Waking a thread takes a fifth as long as a whole small call. A caller that has come back this
// soon will most likely do so again.
void Poller::NoteQuickAnswer() {
  constexpr auto kSoon = std::chrono::microseconds(300);
  if (!may_spin_) return;
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_answer_, now) < kSoon) awake_until_ = now + kSoon;
}

bool Poller::Next(void** tag, bool* ok) {
  for (; Clock::now() < awake_until_; std::this_thread::yield()) {
    const auto status = queue_->AsyncNext(tag, ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
    if (status != grpc::CompletionQueue::TIMEOUT) return status == grpc::CompletionQueue::GOT_EVENT;
  }
  return queue_->Next(tag, ok);
}

void Poller::Poll() {
  void* tag = nullptr;
  bool ok = false;
  while (Next(&tag, &ok)) {
    const auto [call, handle] = *static_cast<WireCall::Event*>(tag);
    (call->*handle)(ok);
  }
}

}  // namespace gradwire::server
