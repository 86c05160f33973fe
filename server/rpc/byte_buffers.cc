#include "server/rpc/byte_buffers.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include "engine/tensor/status.h"

namespace gradwire::server {
namespace {

// Hands the parser a little at a time, and nothing more once its arena has grown too large.
class MeteredReader : public grpc::ProtoBufferReader {
 public:
  MeteredReader(grpc::ByteBuffer& buffer, const google::protobuf::Arena& arena, uint64_t max_bytes)
      : ProtoBufferReader(&buffer), arena_(arena), max_bytes_(max_bytes) {}

  bool Next(const void** data, int* size) override {
    constexpr int kMaxStep = 64 << 10;
    if (exhausted() || !ProtoBufferReader::Next(data, size)) return false;
    if (*size > kMaxStep) {
      BackUp(*size - kMaxStep);
      *size = kMaxStep;
    }
    return true;
  }

  bool exhausted() const { return arena_.SpaceAllocated() > max_bytes_; }

 private:
  const google::protobuf::Arena& arena_;
  uint64_t max_bytes_;
};

}  // namespace

absl::Status Parse(grpc::ByteBuffer& buffer, int64_t max_arena_bytes,
                   google::protobuf::MessageLite& message) {
  MeteredReader reader(buffer, *message.GetArena(), max_arena_bytes);
  const bool parsed = message.ParseFromZeroCopyStream(&reader);
  if (reader.exhausted()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the request takes more than ", max_arena_bytes, " bytes to decode (--max-call-bytes)"));
  }
  if (!parsed) return InvalidArgument("the request is not a valid ", message.GetTypeName());
  return absl::OkStatus();
}

grpc::ByteBuffer ToByteBuffer(const MessageWriter& writer) {
  absl::InlinedVector<grpc::Slice, 2> slices;
  for (const MessageWriter::Part& part : writer.parts()) {
    slices.emplace_back(part.bytes);
    if (!part.owner) continue;
    slices.emplace_back(
        const_cast<char*>(part.borrowed.data()), part.borrowed.size(),
        [](void* owner) { delete static_cast<Tensor*>(owner); }, new Tensor(part.owner));
  }
  return {slices.data(), slices.size()};
}

}  // namespace gradwire::server
