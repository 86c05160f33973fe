// What the metrics and the log are told of one call.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/metrics/graph_metrics.h"
#include "server/rpc/methods.h"

namespace gradwire::server {

inline constexpr const char* kRequestIdHeader = "x-request-id";

struct CallRecord {
  using Clock = std::chrono::steady_clock;
  // The value of one of the call's headers, or else nothing.
  using Headers = absl::FunctionRef<absl::string_view(const char* name)>;

  struct Interval {
    Clock::time_point began;
    Clock::time_point ended;
  };

  Clock::time_point arrival;
  std::string graph;  // As the request has it, so it need not be a valid name.
  std::string note;   // If set, the call is logged even if it succeeds.
  std::optional<Interval> computed;
  int64_t calls_led = 0;   // See ComputeQueue::Place.
  std::string request_id;  // Empty unless the call has failed or been logged.

  // Counts and logs a call that has ended.
  void Report(const Method& method, const absl::Status& outcome, GraphMetrics& metrics,
              Headers header);
};

}  // namespace gradwire::server
