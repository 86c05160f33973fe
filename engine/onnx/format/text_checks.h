// What libonnx 1.12's text parser would crash on, or misread without a word.
#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace gradwire {

// Refuses deep nesting, too many tokens, a NUL, an attribute's list of mixed kinds (of which the
// parser keeps one), and a tensor's element that it would wrap around or cannot read.
absl::Status CheckText(absl::string_view text);

// The same error, after the line and column of `offset`.
absl::Status At(absl::string_view text, size_t offset, const absl::Status& status);

}  // namespace gradwire
