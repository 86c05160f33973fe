// A tensor's elements as the plain numbers of a Tensor message.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"
#include "gradwire/v1/gradwire.pb.h"

namespace gradwire::server {

// In all three of the message's lists.
int64_t CountNumbers(const v1::Tensor& message);

// Fails unless one list holds exactly the elements of `type`, each within its dtype.
absl::StatusOr<Tensor> ReadNumbers(const v1::Tensor& message, const TensorType& type);

// Appends `count` elements, from row-major position `first`, to the list for the tensor's dtype.
void WriteNumbers(const Tensor& tensor, int64_t first, int64_t count, v1::Tensor& message);

}  // namespace gradwire::server
