#include "server/graphs/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "engine/tensor/status.h"

namespace gradwire::server {

absl::Status CheckName(const char* what, absl::string_view name) {
  constexpr size_t kMaxLength = 128;
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  if (name.empty()) return InvalidArgument("the request names no ", what);
  if (name.size() > kMaxLength || !absl::ascii_isalnum(name.front()) ||
      !std::ranges::all_of(name, allowed)) {
    return InvalidArgument("a ", what, "'s name is up to ", kMaxLength,
                           " ASCII letters, digits, '_', '-' and '.', and starts with a letter or "
                           "a digit");
  }
  return absl::OkStatus();
}

}  // namespace gradwire::server
