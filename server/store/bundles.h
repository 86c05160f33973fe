// A bundle is a set of named byte strings, its parts, that never changes: an upload, the changes of
// a version or a checkpoint. A part is kept in chunks, each with a checksum. A bundle shares with
// the one that it was made from every chunk that is the same.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "server/store/store.h"

namespace google::protobuf {
class MessageLite;
}

namespace gradwire::server {

using BundleId = int64_t;
inline constexpr BundleId kNoBundle = 0;

// A large bundle is written in many transactions, so that the log stays small and other graphs'
// updates do not wait for all of it. Nothing refers to it until the last, and a writer that is
// destroyed before then takes it away.
class BundleWriter {
 public:
  explicit BundleWriter(Store& store, BundleId base = kNoBundle) : store_(store), base_(base) {}
  BundleWriter(const BundleWriter&) = delete;
  BundleWriter& operator=(const BundleWriter&) = delete;
  ~BundleWriter();

  // `bytes` must last until Commit. `in_base` is what the base has under that name, if it has it.
  absl::Status Add(const std::string& part, absl::string_view bytes,
                   absl::string_view in_base = {});
  // It keeps the bytes itself.
  absl::Status AddOwned(const std::string& part, std::string bytes);

  // `link` makes the catalog refer to the bundle, in the transaction that completes it.
  absl::Status Commit(absl::FunctionRef<void(Connection&, BundleId)> link);

 private:
  struct Chunk {
    std::string part;
    int64_t position;
    absl::string_view bytes;
    uint64_t seed;
    bool is_in_base;
  };

  void Queue(const std::string& part, absl::string_view bytes, absl::string_view in_base);
  // Writes what is queued, once that is a transaction's worth.
  absl::Status Drain();
  absl::Status WriteFirst(size_t count, absl::FunctionRef<void(Connection&, BundleId)> then);
  void WriteChunk(Connection& database, BundleId id, const Chunk& chunk) const;

  Store& store_;
  const BundleId base_;
  BundleId unlinked_ = kNoBundle;  // Its id, from its first transaction until its last.
  std::deque<Chunk> queue_;
  int64_t queued_bytes_ = 0;  // Of those that are not in the base.
  std::deque<std::string> owned_;
};

// Each fails the connection with DATA_LOSS unless the part is as it was written.
class BundleReader {
 public:
  BundleReader(Connection& database, BundleId id) : database_(database), id_(id) {}

  void Read(const std::string& part, absl::Span<std::byte> bytes);
  std::string Read(const std::string& part);
  void Read(const std::string& part, google::protobuf::MessageLite& record);

  Connection& database() const { return database_; }

 private:
  Connection& database_;
  BundleId id_;
};

}  // namespace gradwire::server
