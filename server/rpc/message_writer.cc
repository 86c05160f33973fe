#include "server/rpc/message_writer.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/tensor/block_pool.h"
#include "engine/tensor/status.h"
#include "server/rpc/numbers.h"
#include "server/rpc/text.h"

namespace gradwire::server {
namespace {

// Below this, copying costs less than keeping track of another slice.
constexpr int64_t kMinSharedBytes = 4096;
constexpr int64_t kNumbersBetweenStops = 1 << 14;  // A few milliseconds of work.

// What comes before the contents of a bytes or message field.
std::string FieldHeader(int field, int64_t length) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  uint8_t header[15];  // Varints of 32 and 64 bits.
  uint8_t* end = CodedOutputStream::WriteTagToArray(field << 3 | kLengthDelimited, header);
  end = CodedOutputStream::WriteVarint64ToArray(length, end);
  return {header, end};
}

// It deletes `owner` when gRPC has finished with the bytes.
template <typename Owner>
grpc::Slice SliceOf(absl::string_view bytes, Owner* owner) {
  return {const_cast<char*>(bytes.data()), bytes.size(),
          [](void* owned) { delete static_cast<Owner*>(owned); }, owner};
}

absl::Status TooLarge(const NamedTensor& tensor, int64_t bytes, int64_t max_bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("tensor '", tensor.name, "', ", ToString(tensor.tensor.type()),
                   ", brings the reply to ", bytes, " bytes; --max-message-bytes is ", max_bytes));
}

}  // namespace

MessageWriter::MessageWriter(const google::protobuf::MessageLite& message)
    : tail_(message.SerializeAsString()), size_(std::ssize(tail_)) {
  if (size_ >= kMinSharedBytes) MoveTailToSlices();
}

absl::Status MessageWriter::AddTensor(int field, const NamedTensor& tensor, v1::Encoding encoding,
                                      int64_t max_bytes, const std::stop_token& stop) {
  return AddPiece(field, tensor, 0, tensor.tensor.size(), encoding, max_bytes, stop);
}

absl::Status MessageWriter::AddPiece(int field, const NamedTensor& tensor, int64_t first,
                                     int64_t count, v1::Encoding encoding, int64_t max_bytes,
                                     const std::stop_token& stop) {
  const Tensor& elements = tensor.tensor;
  v1::Tensor message;
  message.set_name(ValidUtf8(tensor.name));
  message.set_dtype(static_cast<v1::DType>(elements.dtype()));
  message.mutable_shape()->Add(elements.shape().begin(), elements.shape().end());

  std::string raw_header;
  absl::string_view raw;
  if (encoding == v1::RAW) {
    const int64_t width = SizeOf(elements.dtype());
    raw = elements.bytes().substr(first * width, count * width);
    raw_header = FieldHeader(v1::Tensor::kRawFieldNumber, std::ssize(raw));
  } else {
    // Every plain number takes 8 bytes until it is serialised.
    const int64_t size = size_ + count * 8;
    if (size > max_bytes) return TooLarge(tensor, size, max_bytes);
    if (count * 8 >= BlockPool::kMinBytes) {
      GW_RETURN_IF_ERROR(MemoryBudget::Get().CheckRoomFor(count * 8));
    }
    for (int64_t done = 0; done < count; done += kNumbersBetweenStops) {
      GW_RETURN_IF_ERROR(CheckNotStopped(stop));
      WriteNumbers(elements, first + done, std::min(kNumbersBetweenStops, count - done), message);
    }
  }

  return AddField(field, message.SerializeAsString() + raw_header, raw, tensor, max_bytes);
}

absl::Status MessageWriter::AddBytes(int field, const NamedTensor& tensor, int64_t max_bytes) {
  return AddField(field, "", tensor.tensor.bytes(), tensor, max_bytes);
}

absl::Status MessageWriter::AddField(int field, std::string head, absl::string_view raw,
                                     const NamedTensor& tensor, int64_t max_bytes) {
  const int64_t length = std::ssize(head) + std::ssize(raw);
  const std::string header = FieldHeader(field, length);
  size_ += std::ssize(header) + length;
  if (size_ > max_bytes) return TooLarge(tensor, size_, max_bytes);
  const bool is_borrowed = std::ssize(raw) >= kMinSharedBytes;
  if (is_borrowed) borrowed_bytes_ += std::ssize(raw);
  if (size_ - borrowed_bytes_ >= BlockPool::kMinBytes) {
    GW_RETURN_IF_ERROR(MemoryBudget::Get().CheckRoomFor(std::ssize(head)));
  }

  tail_ += header;
  if (std::ssize(head) < kMinSharedBytes) {
    tail_ += head;
  } else {
    MoveTailToSlices();
    tail_ = std::move(head);
  }
  if (is_borrowed) {
    MoveTailToSlices();
    slices_.push_back(SliceOf(raw, new Tensor(tensor.tensor)));
  } else {
    absl::StrAppend(&tail_, raw);
    if (std::ssize(tail_) >= kMinSharedBytes) MoveTailToSlices();
  }
  return absl::OkStatus();
}

void MessageWriter::MoveTailToSlices() {
  const int64_t size = std::ssize(tail_);
  if (size < kMinSharedBytes) {
    slices_.emplace_back(tail_);
  } else {
    // It counts until it has left, which is never if the client does not read.
    auto* const owned = new std::pair(std::move(tail_), MemoryCharge(MemoryUse::kRequests, size));
    slices_.push_back(SliceOf(owned->first, owned));
  }
  tail_.clear();
}

grpc::ByteBuffer MessageWriter::ToByteBuffer() const {
  absl::InlinedVector<grpc::Slice, 2> slices = slices_;
  if (!tail_.empty() || slices.empty()) slices.emplace_back(tail_);
  return {slices.data(), slices.size()};
}

}  // namespace gradwire::server
