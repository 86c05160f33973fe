// A lock that is granted in order of arrival, and that a waiter can give up on.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>

#include "absl/status/statusor.h"

namespace gradwire::server {

// Thread-safe. It must outlive its turns.
class TurnQueue {
  struct EndTurn {
    void operator()(TurnQueue* queue) const;
  };

 public:
  // Passes to the next in line when it is destroyed.
  using Turn = std::unique_ptr<TurnQueue, EndTurn>;

  // Fails with CANCELLED on a stop request, and with RESOURCE_EXHAUSTED if `max_length` callers
  // already hold or await the turn.
  absl::StatusOr<Turn> Wait(const std::stop_token& stop, int64_t max_length);

  // The callers that hold or await the turn.
  int64_t length() const;

 private:
  mutable std::mutex mutex_;
  // The first holds the turn. Each waits on its own, so that passing the turn wakes one thread.
  std::list<std::condition_variable_any> line_;
};

}  // namespace gradwire::server
