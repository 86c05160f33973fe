#include "server/store/fingerprint.h"

#include <xxhash.h>

namespace gradwire::server {

uint64_t Fingerprint(absl::string_view bytes, uint64_t before) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), before);
}

uint64_t Fingerprint(absl::Span<const NamedTensor> tensors, uint64_t before) {
  for (const auto& [name, tensor] : tensors) {
    const auto* const sizes = reinterpret_cast<const char*>(tensor.shape().data());
    before = Fingerprint(name, before + static_cast<uint64_t>(tensor.dtype()));
    before = Fingerprint({sizes, tensor.rank() * sizeof(int64_t)}, before);
    before = Fingerprint(tensor.bytes(), before);
  }
  return before;
}

}  // namespace gradwire::server
