#include "server/store/connection.h"

#include <sqlite3.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace gradwire::server {
namespace {

// SQLite takes a null pointer for NULL, even with a length of 0.
const char* DataOf(absl::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

int Bind(sqlite3_stmt* statement, int index, int64_t number) {
  return sqlite3_bind_int64(statement, index, number);
}
int Bind(sqlite3_stmt* statement, int index, absl::string_view text) {
  return sqlite3_bind_text64(statement, index, DataOf(text), text.size(), nullptr, SQLITE_UTF8);
}
int Bind(sqlite3_stmt* statement, int index, Connection::Blob blob) {
  return sqlite3_bind_blob64(statement, index, DataOf(blob.bytes), blob.bytes.size(), nullptr);
}

}  // namespace

absl::Status Damaged(absl::string_view what) {
  return absl::DataLossError(absl::StrCat("the store is damaged: ", what));
}

int64_t Connection::Row::Int(int column) const { return sqlite3_column_int64(statement_, column); }

absl::string_view Connection::Row::Bytes(int column) const {
  const auto* const data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Connection::Close::operator()(sqlite3* database) const { sqlite3_close(database); }
void Connection::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const std::filesystem::path& path) {
  constexpr int kBusyMilliseconds = 10'000;  // Only another program, as for a backup, holds a lock.
  std::unique_ptr<Connection> connection(new Connection());
  const int opened =
      sqlite3_open_v2(path.c_str(), std::out_ptr(connection->database_),
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  if (!connection->Check(opened)) return connection->status_;
  sqlite3_busy_timeout(connection->database_.get(), kBusyMilliseconds);
  sqlite3_db_config(connection->database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  return connection;
}

void Connection::AllowCheckpointOnClose() {
  sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
}

bool Connection::Check(int result) {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return true;
  const char* const message = sqlite3_errmsg(database_.get());
  const bool is_system = result == SQLITE_IOERR || result == SQLITE_CANTOPEN;
  const int cause = is_system ? sqlite3_system_errno(database_.get()) : 0;
  if (result == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG) {
    Fail(absl::ResourceExhaustedError("the store's disk is full"));
  } else if (result == SQLITE_NOMEM) {
    Fail(absl::ResourceExhaustedError("the server is out of memory"));
  } else if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR) {
    Fail(Damaged(message));  // The last of those is a table or a column that is missing.
  } else {
    const std::string detail = cause == 0 ? "" : ": " + std::generic_category().message(cause);
    Fail(absl::UnavailableError(absl::StrCat("the store failed: ", message, detail)));
  }
  return false;
}

void Connection::ForEach(const char* sql, Parameters parameters,
                         absl::FunctionRef<void(const Row&)> visit) {
  if (!status_.ok()) return;
  auto& kept = statements_[sql];
  if (kept == nullptr &&
      !Check(sqlite3_prepare_v2(database_.get(), sql, -1, std::out_ptr(kept), nullptr))) {
    return;
  }
  sqlite3_stmt* const statement = kept.get();
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  for (int index = 1; const Parameter& parameter : parameters) {
    Check(std::visit([&](auto value) { return Bind(statement, index++, value); }, parameter));
  }
  while (status_.ok()) {
    const int result = sqlite3_step(statement);
    if (!Check(result) || result != SQLITE_ROW) return;
    visit(Row(statement));
  }
}

std::optional<int64_t> Connection::Run(const char* sql, Parameters parameters) {
  std::optional<int64_t> last;
  ForEach(sql, parameters, [&](const Row& row) { last = row.Int(0); });
  return last;
}

void Connection::RunScript(const char* sql) {
  if (status_.ok()) Check(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr));
}

absl::Status Connection::Transact(Access access, absl::FunctionRef<void(Connection&)> body) {
  const absl::Cleanup undo = [this] {
    status_ = absl::OkStatus();
    // SQLite rolls back by itself after some errors.
    if (sqlite3_get_autocommit(database_.get()) == 0) Run("ROLLBACK");
    status_ = absl::OkStatus();
  };
  Run(access == Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
  body(*this);
  Run("COMMIT");
  return status_;
}

}  // namespace gradwire::server
