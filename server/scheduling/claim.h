// One call's claim to make the next version of a graph.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "server/graphs/served_graph.h"
#include "server/scheduling/either_stop.h"

namespace gradwire::server {

absl::Status CheckRequestId(const std::string& id);
// The error for an id that came before with another request.
absl::Status RequestIdTaken(const std::string& id);

// Takes the graph's turn, and keeps to the call's Guard. One thread at a time.
class Claim {
 public:
  struct Setup {
    ServedGraph& graph;
    std::stop_token era;  // In which the call's tensors were checked against the graph.
    v1::Guard guard;
    int64_t max_queue_length;  // See TurnQueue::Wait.
    std::stop_token stop;
  };
  explicit Claim(Setup setup) : setup_(std::move(setup)), stop_(setup_.stop, setup_.era) {}

  // Waits for the turn, unless it finds that the request has been published before.
  absl::Status Begin();
  bool is_repeat() const { return receipt_.has_value(); }
  // The earlier reply, if the request was the same.
  absl::StatusOr<v1::TrainResponse> Repeat(uint64_t fingerprint) const;

  // These need the turn.
  const ServedGraph::Head& head() const { return head_; }
  absl::StatusOr<v1::TrainResponse> Publish(ServedGraph::Update update, uint64_t fingerprint);

  bool has_turn() const { return turn_ != nullptr; }
  // Until the next Begin, which no longer expects a version.
  void Yield();

  ServedGraph& graph() const { return setup_.graph; }
  // Fires when the call is cancelled or its era ends.
  std::stop_token stop() const { return stop_.token(); }
  // Tells those two apart, as both surface as CANCELLED.
  absl::Status Explain(const absl::Status& status) const;

 private:
  absl::Status FindReceipt();

  Setup setup_;
  const EitherStop stop_;
  std::optional<stored::Receipt> receipt_;
  TurnQueue::Turn turn_;
  ServedGraph::Head head_;
};

}  // namespace gradwire::server
