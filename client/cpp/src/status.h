// Early returns for absl::Status and absl::StatusOr, and errors built from pieces.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression) \
  if (absl::Status failure = (expression); !failure.ok()) return failure

// Declares `name` as a reference to the value.
#define BIND_OR_RETURN(name, expression)          \
  auto name##_or = (expression);                  \
  if (!name##_or.ok()) return name##_or.status(); \
  auto& name = *name##_or  // NOLINT(bugprone-macro-parentheses)

namespace gradwire::client {

absl::Status Invalid(const auto&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

}  // namespace gradwire::client
