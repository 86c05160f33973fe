// Hashes that tell whether bytes have changed. Stores keep them, so they are the same in every
// release. They do not stand up to someone who wants a collision.
#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"

namespace gradwire::server {

// Each goes on from `before`, the fingerprint of what came first. The order of tensors is no part
// of it.
uint64_t Fingerprint(absl::string_view bytes, uint64_t before = 0);
uint64_t Fingerprint(absl::Span<const NamedTensor> tensors, uint64_t before);

}  // namespace gradwire::server
