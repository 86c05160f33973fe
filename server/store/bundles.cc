#include "server/store/bundles.h"

#include <google/protobuf/message_lite.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/tensor/status.h"
#include "server/store/fingerprint.h"

namespace gradwire::server {
namespace {

constexpr size_t kChunkBytes = size_t{256} << 10;
constexpr int64_t kTransactionBytes = int64_t{32} << 20;

// A checksum covers the chunk's place too, so it also tells of one that is missing or misplaced.
uint64_t SeedOf(const std::string& part, size_t part_bytes, int64_t position) {
  return Fingerprint(part, part_bytes) + position;
}

int64_t ChecksumOf(absl::string_view bytes, uint64_t seed) {
  return std::bit_cast<int64_t>(Fingerprint(bytes, seed));
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only a variant without a value would throw.
BundleWriter::~BundleWriter() {
  if (unlinked_ == kNoBundle) return;
  // If this fails too, the next start drops it.
  store_
      .Write([&](Connection& database) {
        database.Run("DELETE FROM bundles WHERE id = ?", {unlinked_});
      })
      .IgnoreError();
}

absl::Status BundleWriter::Add(const std::string& part, absl::string_view bytes,
                               absl::string_view in_base) {
  Queue(part, bytes, in_base);
  return Drain();
}

absl::Status BundleWriter::AddOwned(const std::string& part, std::string bytes) {
  return Add(part, owned_.emplace_back(std::move(bytes)));
}

void BundleWriter::Queue(const std::string& part, absl::string_view bytes,
                         absl::string_view in_base) {
  const bool comparable = base_ != kNoBundle && in_base.size() == bytes.size();
  int64_t position = 0;
  size_t offset = 0;
  do {  // An empty part has a chunk too.
    const absl::string_view chunk = bytes.substr(offset, kChunkBytes);
    const bool same = comparable && (in_base.data() == bytes.data() ||
                                     in_base.substr(offset, kChunkBytes) == chunk);
    queue_.push_back({part, position, chunk, SeedOf(part, bytes.size(), position), same});
    queued_bytes_ += same ? 0 : std::ssize(chunk);
    offset = ++position * kChunkBytes;
  } while (offset < bytes.size());
}

absl::Status BundleWriter::Drain() {
  if (queued_bytes_ < kTransactionBytes) return absl::OkStatus();
  while (!queue_.empty()) {
    const size_t count = std::min(queue_.size(), kTransactionBytes / kChunkBytes * 2);
    GW_RETURN_IF_ERROR(WriteFirst(count, [](Connection& /*unused*/, BundleId /*unused*/) {}));
  }
  queued_bytes_ = 0;
  owned_.clear();
  return absl::OkStatus();
}

absl::Status BundleWriter::Commit(absl::FunctionRef<void(Connection&, BundleId)> link) {
  GW_RETURN_IF_ERROR(WriteFirst(queue_.size(), link));
  unlinked_ = kNoBundle;
  return absl::OkStatus();
}

absl::Status BundleWriter::WriteFirst(size_t count,
                                      absl::FunctionRef<void(Connection&, BundleId)> then) {
  BundleId id = unlinked_;
  GW_RETURN_IF_ERROR(store_.Write([&](Connection& database) {
    if (id == kNoBundle) {
      id = database.Run("INSERT INTO bundles DEFAULT VALUES RETURNING id").value_or(kNoBundle);
    }
    for (size_t i = 0; i < count; ++i) WriteChunk(database, id, queue_[i]);
    then(database, id);
  }));
  unlinked_ = id;
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<ptrdiff_t>(count));
  return absl::OkStatus();
}

void BundleWriter::WriteChunk(Connection& database, BundleId id, const Chunk& chunk) const {
  if (chunk.is_in_base &&
      database.Run("INSERT INTO uses SELECT ?, part, position, chunk, checksum FROM uses "
                   "WHERE bundle = ? AND part = ? AND position = ? RETURNING chunk",
                   {id, base_, chunk.part, chunk.position})) {
    return;
  }
  database.Run("INSERT INTO chunks (data) VALUES (?)", {Connection::Blob{chunk.bytes}});
  database.Run("INSERT INTO uses VALUES (?, ?, ?, last_insert_rowid(), ?)",
               {id, chunk.part, chunk.position, ChecksumOf(chunk.bytes, chunk.seed)});
}

void BundleReader::Read(const std::string& part, absl::Span<std::byte> bytes) {
  int64_t position = 0;
  size_t offset = 0;
  bool sound = true;
  database_.ForEach(
      "SELECT data, checksum FROM uses JOIN chunks ON id = chunk WHERE bundle = ? AND part = ? "
      "ORDER BY position",
      {id_, part}, [&](const Connection::Row& row) {
        const absl::string_view chunk = row.Bytes(0);
        sound = sound && chunk.size() <= bytes.size() - offset &&
                ChecksumOf(chunk, SeedOf(part, bytes.size(), position++)) == row.Int(1);
        if (!sound || chunk.empty()) return;
        std::memcpy(bytes.data() + offset, chunk.data(), chunk.size());
        offset += chunk.size();
      });
  if (!sound || position == 0 || offset != bytes.size()) {
    database_.Fail(Damaged(absl::StrCat("'", part, "' does not match its checksum")));
  }
}

std::string BundleReader::Read(const std::string& part) {
  std::string bytes(database_
                        .Run("SELECT sum(length(data)) FROM uses JOIN chunks ON id = chunk "
                             "WHERE bundle = ? AND part = ?",
                             {id_, part})
                        .value_or(0),
                    '\0');
  Read(part, {reinterpret_cast<std::byte*>(bytes.data()), bytes.size()});
  return bytes;
}

void BundleReader::Read(const std::string& part, google::protobuf::MessageLite& record) {
  const std::string bytes = Read(part);
  if (!database_.status().ok() || record.ParseFromString(bytes)) return;
  database_.Fail(Damaged(absl::StrCat("'", part, "' does not parse")));
}

}  // namespace gradwire::server
