// The names of graphs and labels. Those that pass are safe as they are in a metric's label, a log
// line or a file name.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace gradwire::server {

inline constexpr const char* kServedLabel = "prod";
inline constexpr const char* kLatestLabel = "latest";

// `what` is for the error, such as "graph" or "label".
absl::Status CheckName(const char* what, absl::string_view name);

}  // namespace gradwire::server
