// Holds training data that may be larger than memory.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/train/state.h"

namespace gradwire::server {

// The chunks past a budget go to a file without a name, which is then mapped: the system pages them
// in and out, and frees the file with the last of their tensors, even after a crash.
class Spool {
 public:
  Spool(std::filesystem::path folder, int64_t memory_bytes)
      : folder_(std::move(folder)), room_(memory_bytes) {}

  // `bytes` is the memory that the chunk holds on to.
  absl::Status Add(DataChunk chunk, int64_t bytes);
  // All the chunks, in order.
  absl::StatusOr<std::vector<DataChunk>> Finish() &&;

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  absl::Status Spill(DataChunk& chunk);

  std::filesystem::path folder_;
  int64_t room_;
  std::vector<DataChunk> chunks_;  // Those from `first_spilled_` on hold placeholders.
  size_t first_spilled_ = 0;
  std::unique_ptr<std::FILE, Close> file_;
  int64_t file_bytes_ = 0;
};

}  // namespace gradwire::server
