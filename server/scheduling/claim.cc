#include "server/scheduling/claim.h"

#include <utility>

#include "engine/tensor/status.h"

namespace gradwire::server {

absl::Status CheckRequestId(const std::string& id) {
  constexpr size_t kMaxBytes = 128;
  if (id.size() <= kMaxBytes) return absl::OkStatus();
  return InvalidArgument("a request id has at most ", kMaxBytes, " bytes, not ", id.size());
}

absl::Status RequestIdTaken(const std::string& id) {
  return absl::AlreadyExistsError(absl::StrCat(
      "request id '", id, "' was used before, with other options or data; this was not applied"));
}

absl::Status Claim::Begin() {
  GW_RETURN_IF_ERROR(CheckRequestId(setup_.guard.request_id()));
  GW_RETURN_IF_ERROR(FindReceipt());
  if (is_repeat()) return absl::OkStatus();
  absl::StatusOr<TurnQueue::Turn> turn = graph().turns().Wait(stop(), setup_.max_queue_length);
  GW_RETURN_IF_ERROR(Explain(turn.status()));
  // The call that this one waited for may have been its first try.
  GW_RETURN_IF_ERROR(FindReceipt());
  if (is_repeat()) return absl::OkStatus();
  GW_ASSIGN_OR_RETURN(head_, graph().HeadOf(setup_.era));
  const int64_t expected = setup_.guard.expected_version();
  if (expected != 0 && expected != head_.version->number) {
    return absl::AbortedError(absl::StrCat("the latest version is ", head_.version->number,
                                           ", not the expected ", expected));
  }
  turn_ = *std::move(turn);
  return absl::OkStatus();
}

absl::Status Claim::FindReceipt() {
  if (setup_.guard.request_id().empty()) return absl::OkStatus();
  GW_ASSIGN_OR_RETURN(receipt_, graph().FindReceipt(setup_.guard.request_id()));
  return absl::OkStatus();
}

absl::StatusOr<v1::TrainResponse> Claim::Repeat(uint64_t fingerprint) const {
  if (!receipt_ || receipt_->fingerprint() != fingerprint) {
    return RequestIdTaken(setup_.guard.request_id());
  }
  v1::TrainResponse response = receipt_->response();
  response.set_repeated(true);
  GW_ASSIGN_OR_RETURN(*response.mutable_history(), graph().HistoryOf(response.version()));
  return response;
}

absl::StatusOr<v1::TrainResponse> Claim::Publish(ServedGraph::Update update, uint64_t fingerprint) {
  if (setup_.stop.stop_requested()) return absl::CancelledError("cancelled before publishing");
  const std::string& id = setup_.guard.request_id();
  if (!id.empty()) update.requests.push_back({id, fingerprint});
  GW_RETURN_IF_ERROR(graph().Publish(head_, update));
  return std::move(update.response);
}

void Claim::Yield() {
  setup_.guard.clear_expected_version();
  head_ = {};
  turn_.reset();
}

absl::Status Claim::Explain(const absl::Status& status) const {
  return absl::IsCancelled(status) && setup_.era.stop_requested() ? EraEnded() : status;
}

}  // namespace gradwire::server
