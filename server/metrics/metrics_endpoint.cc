#include "server/metrics/metrics_endpoint.h"

#include <civetweb.h>

#include "absl/strings/str_cat.h"

namespace gradwire::server {
namespace {

// Returns the HTTP status that it sent.
int Scrape(mg_connection* connection, void* metrics) {
  try {
    const std::string text = static_cast<const Metrics*>(metrics)->Render();
    mg_send_http_ok(connection, "text/plain; version=0.0.4; charset=utf-8", std::ssize(text));
    mg_write(connection, text.data(), text.size());
    return 200;
  } catch (const std::bad_alloc&) {
    mg_send_http_error(connection, 503, "out of memory");
    return 503;
  }
}

constexpr char kPattern[] = "/metrics$";

// Removing the handler waits for the scrapes in progress. mg_stop would wait for the listening
// thread too, which looks up only every 2 seconds.
void StopScrapes(mg_context* context) {
  mg_set_request_handler(context, kPattern, nullptr, nullptr);
}

}  // namespace

absl::StatusOr<MetricsEndpoint> MetricsEndpoint::Start(const std::string& address,
                                                       Metrics& metrics) {
  const char* options[] = {"listening_ports", address.c_str(), "num_threads", "2", nullptr};
  Context context(mg_start(nullptr, nullptr, options), StopScrapes);
  if (context == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on ", address,
                     ": the port is taken, or the host is no local IPv4 address"));
  }
  mg_set_request_handler(context.get(), kPattern, Scrape, &metrics);
  return MetricsEndpoint(std::move(context));
}

int MetricsEndpoint::port() const {
  mg_server_port bound{};
  mg_get_server_ports(context_.get(), 1, &bound);
  return bound.port;
}

}  // namespace gradwire::server
