// Who may call, by their bearer tokens.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <shared_mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace gradwire::server {

enum class Role : uint8_t { kUser, kAdmin };

// Stands for a token without giving it away. Comparing these takes no time that depends on it.
using TokenDigest = std::array<uint8_t, 32>;

// As it is by default, it is any caller of a server that has no tokens.
struct Caller {
  Role role = Role::kAdmin;
  TokenDigest token{};
};

// Thread-safe. No error quotes a token, or a line that may hold one.
class Tokens {
 public:
  // Each line of the file is a role and a token.
  static absl::StatusOr<std::unique_ptr<Tokens>> Open(std::filesystem::path file);
  // Writes a file with one new admin token, for its owner alone, unless it exists.
  static absl::Status MakeFile(const std::filesystem::path& file);

  // Takes in a change to the file once two calls in a row have found it. With no token left, nobody
  // is known. If the file is broken it says so once, and the old tokens hold. For one thread.
  void Refresh();

  // From the value of a call's `authorization` header. Fails with UNAUTHENTICATED.
  absl::StatusOr<Caller> Identify(absl::string_view authorization) const;

 private:
  using Roles = absl::flat_hash_map<TokenDigest, Role>;

  Tokens(std::filesystem::path file, Roles roles)
      : file_(std::move(file)), roles_(std::move(roles)) {}
  static absl::StatusOr<Roles> Read(const std::filesystem::path& file);

  const std::filesystem::path file_;
  absl::StatusOr<Roles> last_read_;
  bool is_pending_ = false;  // Whether that has been read only once.
  mutable std::shared_mutex mutex_;
  Roles roles_;
};

}  // namespace gradwire::server
