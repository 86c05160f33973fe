// Messages to and from the buffers that gRPC carries.
#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstdint>

#include "absl/status/status.h"
#include "server/rpc/message_writer.h"

namespace gradwire::server {

// `message` must be on an arena. Two bytes on the wire can make an object of a hundred, so parsing
// stops with RESOURCE_EXHAUSTED once the arena holds more than `max_arena_bytes`.
absl::Status Parse(grpc::ByteBuffer& buffer, int64_t max_arena_bytes,
                   google::protobuf::MessageLite& message);

// The buffer shares the tensors that `writer` borrows from.
grpc::ByteBuffer ToByteBuffer(const MessageWriter& writer);

}  // namespace gradwire::server
