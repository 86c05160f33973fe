// One connection to an SQLite database.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

struct sqlite3;
struct sqlite3_stmt;

namespace gradwire::server {

// DATA_LOSS, saying what is wrong with the store.
absl::Status Damaged(absl::string_view what);

// The first error sticks, and later statements do nothing, so a transaction needs no checks between
// its steps. One thread at a time.
class Connection {
 public:
  struct Blob {
    absl::string_view bytes;
  };
  // The value of a `?`. A string is text.
  using Parameter = std::variant<int64_t, absl::string_view, Blob>;
  using Parameters = absl::Span<const Parameter>;

  // Valid while it is being visited. NULL reads as 0, or as empty.
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Int(int column) const;
    absl::string_view Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Until AllowCheckpointOnClose, closing it leaves the database's files as they are.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const std::filesystem::path& path);
  void AllowCheckpointOnClose();

  // `sql` is a literal: its statement is kept, under its address.
  void ForEach(const char* sql, Parameters parameters, absl::FunctionRef<void(const Row&)> visit);
  // The first column of the last row, if there is one.
  std::optional<int64_t> Run(const char* sql, Parameters parameters = {});
  // Any number of statements, once.
  void RunScript(const char* sql);

  void Fail(const absl::Status& status) { status_.Update(status); }
  const absl::Status& status() const { return status_; }
  absl::Status TakeStatus() { return std::exchange(status_, absl::OkStatus()); }

  enum class Access : uint8_t { kRead, kWrite };
  // Commits all that `body` does, or after an error none of it. Either way it clears the error.
  absl::Status Transact(Access access, absl::FunctionRef<void(Connection&)> body);

 private:
  struct Close {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  Connection() = default;
  // Records the error that a result code stands for, if any.
  bool Check(int result);

  std::unique_ptr<sqlite3, Close> database_;
  absl::flat_hash_map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
  absl::Status status_;
};

}  // namespace gradwire::server
