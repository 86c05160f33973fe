#include "server/access/tokens.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "server/access/secret.h"
#include "server/access/text_file.h"
#include "server/log/log.h"

namespace gradwire::server {
namespace {

TokenDigest DigestOf(absl::string_view token) {
  TokenDigest digest;
  SHA256(reinterpret_cast<const uint8_t*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::StatusOr<Caller> ParseLine(absl::string_view line) {
  constexpr size_t kMinLength = 16;
  const std::vector<absl::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t,;:\"'"), absl::SkipEmpty());
  const absl::string_view role = words.size() == 2 ? words[0] : "";
  const bool is_admin = absl::EqualsIgnoreCase(role, "admin");
  if (!is_admin && !absl::EqualsIgnoreCase(role, "user")) {
    return InvalidArgument("expected `admin TOKEN` or `user TOKEN`");
  }
  const auto is_allowed = [](char c) {  // By RFC 6750.
    return absl::ascii_isalnum(c) || absl::StrContains("-._~+/=", c);
  };
  if (words[1].size() < kMinLength || !std::ranges::all_of(words[1], is_allowed)) {
    return InvalidArgument("a token is ", kMinLength, " or more ASCII letters, digits and -._~+/=");
  }
  return Caller{is_admin ? Role::kAdmin : Role::kUser, DigestOf(words[1])};
}

}  // namespace

absl::StatusOr<Tokens::Roles> Tokens::Read(const std::filesystem::path& file) {
  GW_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file));
  Roles roles;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    const absl::StatusOr<Caller> caller = ParseLine(line.substr(0, line.find('#')));
    GW_RETURN_IF_ERROR(Within(caller.status(), "line ", number));
    if (roles.try_emplace(caller->token, caller->role).first->second != caller->role) {
      return InvalidArgument("line ", number, ": an earlier line gives this token the other role");
    }
  }
  return roles;
}

absl::StatusOr<std::unique_ptr<Tokens>> Tokens::Open(std::filesystem::path file) {
  GW_ASSIGN_OR_RETURN(Roles roles, Read(file));
  if (roles.empty()) return InvalidArgument("it holds no token");
  return std::unique_ptr<Tokens>(new Tokens(std::move(file), std::move(roles)));
}

absl::Status Tokens::MakeFile(const std::filesystem::path& file) {
  if (exists(file)) return absl::OkStatus();
  const std::string line = absl::StrCat("admin ", NewSecret(), "\n");
  const std::string draft = file.string() + ".new";
  const int out = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
  const bool made = out >= 0 && write(out, line.data(), line.size()) == std::ssize(line) &&
                    fsync(out) == 0 && rename(draft.c_str(), file.c_str()) == 0;
  const std::string cause = std::generic_category().message(errno);
  if (out >= 0) close(out);
  return made ? absl::OkStatus() : absl::UnavailableError("it cannot be written: " + cause);
}

void Tokens::Refresh() {
  // A pipe is empty once it has been read, which revokes nothing.
  if (std::error_code ignored; is_fifo(file_, ignored)) return;
  const absl::StatusOr<Roles> read = Read(file_);
  // A file that is being written may be empty, or end in the first part of a token.
  if (read != last_read_) {
    last_read_ = read;
    is_pending_ = true;
    return;
  }
  if (!std::exchange(is_pending_, false)) return;
  if (!read.ok()) {
    return LogWarning("the old tokens hold, as ", file_.string(),
                      " is broken: ", read.status().message());
  }
  if (*read == roles_) return;
  const std::scoped_lock lock(mutex_);
  roles_ = *read;
  Log(roles_.empty() ? LogLevel::kWarning : LogLevel::kInfo,
      absl::StrCat(file_.string(), " now holds ", roles_.size(), " tokens"));
}

absl::StatusOr<Caller> Tokens::Identify(absl::string_view authorization) const {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token, in the header `authorization: Bearer TOKEN`");
  }
  const TokenDigest token =
      DigestOf(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
  const std::shared_lock lock(mutex_);
  const auto found = roles_.find(token);
  if (found == roles_.end()) return absl::UnauthenticatedError("the token is not known");
  return Caller{found->second, token};
}

}  // namespace gradwire::server
