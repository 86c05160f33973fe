// Early returns for absl::Status and absl::StatusOr, and errors built from pieces.
#pragma once

#include <stop_token>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define GW_RETURN_IF_ERROR(expression)                            \
  do {                                                            \
    if (absl::Status gw_status = (expression); !gw_status.ok()) { \
      return gw_status;                                           \
    }                                                             \
  } while (false)

#define GW_CONCAT_INNER(a, b) a##b
#define GW_CONCAT(a, b) GW_CONCAT_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define GW_ASSIGN_OR_RETURN(target, expression)                \
  auto GW_CONCAT(gw_result, __LINE__) = (expression);          \
  if (!GW_CONCAT(gw_result, __LINE__).ok()) {                  \
    return std::move(GW_CONCAT(gw_result, __LINE__)).status(); \
  }                                                            \
  target = *std::move(GW_CONCAT(gw_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace gradwire {

template <typename... Pieces>
absl::Status InvalidArgument(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// The same error, with its message after "<where>: ". An OK status stays OK.
template <typename... Pieces>
absl::Status Within(const absl::Status& status, const Pieces&... where) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(where..., ": ", status.message())};
}

inline absl::Status CheckNotStopped(const std::stop_token& stop) {
  return stop.stop_requested() ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
}

}  // namespace gradwire
