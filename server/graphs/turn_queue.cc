#include "server/graphs/turn_queue.h"

#include "absl/strings/str_cat.h"

namespace gradwire::server {

absl::StatusOr<TurnQueue::Turn> TurnQueue::Wait(const std::stop_token& stop, int64_t max_length) {
  std::unique_lock lock(mutex_);
  if (std::ssize(line_) >= max_length) {
    return absl::ResourceExhaustedError(
        absl::StrCat(line_.size(), " calls are already training it or waiting to"));
  }
  const auto place = line_.emplace(line_.end());
  if (place->wait(lock, stop, [&] { return place == line_.begin(); })) return Turn(this);
  line_.erase(place);
  return absl::CancelledError("cancelled while waiting for its turn");
}

int64_t TurnQueue::length() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(line_);
}

void TurnQueue::EndTurn::operator()(TurnQueue* queue) const {
  const std::scoped_lock lock(queue->mutex_);
  queue->line_.pop_front();
  if (!queue->line_.empty()) queue->line_.front().notify_one();
}

}  // namespace gradwire::server
