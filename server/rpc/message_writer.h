// Serialises a response without copying its large tensors.
#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <stop_token>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "engine/tensor/tensor.h"
#include "gradwire/v1/gradwire.pb.h"

namespace gradwire::server {

// A serialised message is its fields one after another, in any order. So tensors can be appended to
// the rest of a response, with their raw bytes going to the socket from where they already lie.
class MessageWriter {
 public:
  // Starts with the fields that are set in `message`.
  explicit MessageWriter(const google::protobuf::MessageLite& message);

  // Appends a v1::Tensor as field number `field`. Fails, before it takes the memory, if the message
  // would pass `max_bytes`. `encoding` is RAW or NUMBERS.
  absl::Status AddTensor(int field, const NamedTensor& tensor, v1::Encoding encoding,
                         int64_t max_bytes, const std::stop_token& stop = {});
  // Likewise, but with only `count` elements, from row-major position `first`.
  absl::Status AddPiece(int field, const NamedTensor& tensor, int64_t first, int64_t count,
                        v1::Encoding encoding, int64_t max_bytes, const std::stop_token& stop = {});

  // Appends just the tensor's bytes, as a field of that type.
  absl::Status AddBytes(int field, const NamedTensor& tensor, int64_t max_bytes);

  // The buffer shares all that is large.
  grpc::ByteBuffer ToByteBuffer() const;

 private:
  // Appends a field that holds `head` and then `raw`, which lies in the tensor.
  absl::Status AddField(int field, std::string head, absl::string_view raw,
                        const NamedTensor& tensor, int64_t max_bytes);
  void MoveTailToSlices();

  // The message is the slices and then the tail, which stays short.
  absl::InlinedVector<grpc::Slice, 2> slices_;
  std::string tail_;
  int64_t size_;
  int64_t borrowed_bytes_ = 0;  // Those that lie in tensors.
};

}  // namespace gradwire::server
