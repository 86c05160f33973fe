// The series that are labelled with one graph.
#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>

#include <array>
#include <cstdint>
#include <deque>

#include "absl/status/status.h"

namespace gradwire::server {

// Thread-safe. Every series exists from the start, so recording looks nothing up.
class GraphMetrics {
 public:
  explicit GraphMetrics(size_t method_count);

  // `method` is a position in the list of methods that Metrics was given.
  void RecordCall(size_t method, absl::StatusCode code, double seconds);
  void RecordTrainingStep(double loss);
  void RecordLatestVersion(int64_t number);

 private:
  friend class Metrics;

  struct MethodSeries {
    static constexpr size_t kCodes = static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;

    MethodSeries();

    std::array<prometheus::Counter, kCodes> requests;
    prometheus::Histogram seconds;
  };

  std::deque<MethodSeries> methods_;
  prometheus::Counter training_steps_;
  prometheus::Gauge training_loss_;
  prometheus::Gauge latest_version_;
};

}  // namespace gradwire::server
