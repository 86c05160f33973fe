#include "server/store/fingerprint.h"

#include <xxhash.h>

#include <algorithm>
#include <vector>

namespace gradwire::server {

uint64_t Fingerprint(absl::string_view bytes, uint64_t before) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), before);
}

uint64_t Fingerprint(absl::Span<const NamedTensor> tensors, uint64_t before) {
  std::vector<NamedTensor> sorted(tensors.begin(), tensors.end());
  std::ranges::stable_sort(sorted, {}, &NamedTensor::name);
  for (const auto& [name, tensor] : sorted) {
    const auto* const sizes = reinterpret_cast<const char*>(tensor.shape().data());
    before = Fingerprint(name, before + static_cast<uint64_t>(tensor.dtype()));
    before = Fingerprint({sizes, tensor.rank() * sizeof(int64_t)}, before);
    before = Fingerprint(tensor.bytes(), before);
  }
  return before;
}

}  // namespace gradwire::server
