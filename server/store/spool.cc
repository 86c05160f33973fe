#include "server/store/spool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ranges>
#include <system_error>

#include "engine/tensor/status.h"

namespace gradwire::server {
namespace {

absl::Status SpoolError() {
  return absl::ResourceExhaustedError(absl::StrCat("cannot keep the training data on disk: ",
                                                   std::generic_category().message(errno)));
}

// Each tensor starts on a cache line, and none is empty.
int64_t SpooledBytes(const Tensor& tensor) {
  return RoundUp(tensor.type().bytes() + 1, kCacheLine);
}

}  // namespace

absl::Status Spool::Add(DataChunk chunk, int64_t bytes) {
  room_ -= bytes;
  if (room_ >= 0) {
    ++first_spilled_;
  } else {
    GW_RETURN_IF_ERROR(Spill(chunk));
  }
  chunks_.push_back(std::move(chunk));
  return absl::OkStatus();
}

absl::Status Spool::Spill(DataChunk& chunk) {
  if (file_ == nullptr) {
    std::string name = folder_ / "spool-XXXXXX";
    const int descriptor = mkstemp(name.data());
    if (descriptor < 0) return SpoolError();
    unlink(name.c_str());
    file_.reset(fdopen(descriptor, "w+"));
  }
  for (auto& [name, tensor] : chunk) {
    const std::string padding(SpooledBytes(tensor) - tensor.type().bytes(), '\0');
    for (const absl::string_view bytes : {tensor.bytes(), absl::string_view(padding)}) {
      if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
        return SpoolError();
    }
    file_bytes_ += SpooledBytes(tensor);
    GW_ASSIGN_OR_RETURN(tensor, Tensor::Placeholder(tensor.type()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<DataChunk>> Spool::Finish() && {
  if (file_ == nullptr) return std::move(chunks_);
  if (std::fflush(file_.get()) != 0) return SpoolError();
  void* const start = mmap(nullptr, file_bytes_, PROT_READ, MAP_SHARED, fileno(file_.get()), 0);
  if (start == MAP_FAILED) return SpoolError();
  const std::shared_ptr<void> mapping(start, [size = file_bytes_](void* at) { munmap(at, size); });
  const char* next = static_cast<const char*>(start);
  for (auto& [name, tensor] : chunks_ | std::views::drop(first_spilled_) | std::views::join) {
    const absl::string_view bytes(next, tensor.type().bytes());
    next += SpooledBytes(tensor);
    GW_ASSIGN_OR_RETURN(tensor, Tensor::Borrow(tensor.type(), bytes, mapping));
  }
  return std::move(chunks_);
}

}  // namespace gradwire::server
