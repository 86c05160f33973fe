// Serves /metrics over HTTP.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/metrics/metrics.h"

struct mg_context;

namespace gradwire::server {

// It uses CivetWeb directly because prometheus::Exposer, which wraps that, adds series of its own
// outside our prefix.
class MetricsEndpoint {
 public:
  // Serves at HOST:PORT until it is destroyed, though the port stays open until the process ends.
  // `metrics` must outlive it.
  static absl::StatusOr<MetricsEndpoint> Start(const std::string& address, Metrics& metrics);

  int port() const;

 private:
  using Context = std::unique_ptr<mg_context, void (*)(mg_context*)>;

  explicit MetricsEndpoint(Context context) : context_(std::move(context)) {}

  Context context_;
};

}  // namespace gradwire::server
