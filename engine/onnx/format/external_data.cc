#include "engine/onnx/format/external_data.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <ranges>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "engine/onnx/format/protos.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

constexpr int64_t kMaxOffset = int64_t{1} << 60;  // So that no end of a tensor overflows.

struct Place {
  std::string location;
  int64_t offset = 0;
};

absl::StatusOr<Place> ReadPlace(const onnx::TensorProto& proto, const TensorType& type) {
  Place place;
  int64_t length = type.bytes();
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") place.location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? place.offset : length;
    if (!absl::SimpleAtoi(entry.value(), &number) || number < 0 || number > kMaxOffset) {
      return InvalidArgument("the ", entry.key(), " of its external data cannot be '",
                             absl::CHexEscape(entry.value()), "'");
    }
  }
  if (place.location.empty()) return InvalidArgument("its external data has no location");
  GW_RETURN_IF_ERROR(CheckName(place.location));
  if (length == type.bytes()) return place;
  return InvalidArgument(ToString(type), " takes ", type.bytes(),
                         " bytes, but its external data has ", length);
}

int64_t EndOf(const std::pair<const int64_t, NamedTensor>& entry) {
  return entry.first + entry.second.tensor.type().bytes();
}

// Exporters store equal tensors once. Equal weights still need a Buffer each: see ModelSource.
absl::StatusOr<Tensor> AliasOf(const Tensor& tensor, const TensorType& type) {
  if (!IsFloat(type.dtype)) return tensor.Reshaped(type.shape);
  return Tensor::Borrow(type, tensor.bytes(), std::make_shared<Tensor>(tensor));
}

}  // namespace

absl::StatusOr<Tensor> ExternalData::Reserve(const onnx::TensorProto& proto,
                                             const TensorType& type) {
  GW_ASSIGN_OR_RETURN(const Place place, ReadPlace(proto, type));
  auto& tensors = files_[place.location].tensors;
  if (type.bytes() == 0) return Tensor::Allocate(type);

  // If tensors could overlap, a small upload could fill any amount of memory.
  const auto before = std::make_reverse_iterator(tensors.lower_bound(place.offset + type.bytes()));
  if (before != tensors.rend() && EndOf(*before) > place.offset) {
    const auto& [name, other] = before->second;
    if (before->first == place.offset && other.dtype() == type.dtype &&
        other.size() == type.size()) {
      return AliasOf(other, type);
    }
    return InvalidArgument("its external data overlaps that of '", name, "'");
  }
  if (type.bytes() > upload_.max_external_bytes - reserved_bytes_) {
    return absl::ResourceExhaustedError(absl::StrCat("the external data has more than the ",
                                                     upload_.max_external_bytes, " bytes allowed"));
  }
  reserved_bytes_ += type.bytes();
  GW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  tensors[place.offset] = {absl::CHexEscape(proto.name()), tensor};
  return tensor;
}

absl::Status ExternalData::Fill() {
  const auto locations =
      std::views::keys(files_) | std::ranges::to<std::vector<absl::string_view>>();
  while (upload_.next_piece) {
    GW_ASSIGN_OR_RETURN(const std::optional<DataPiece> piece, upload_.next_piece(locations));
    if (!piece) break;
    const auto file = files_.find(piece->location);
    // A client cannot tell which functions go unused, so it may send a file that nothing reads.
    if (file != files_.end()) file->second.Append(piece->bytes);
  }
  for (const auto& [location, file] : files_) {
    GW_RETURN_IF_ERROR(Within(file.CheckComplete(), "external data '", location, "'"));
  }
  return absl::OkStatus();
}

void ExternalData::File::Append(absl::string_view bytes) {
  const int64_t start = received;
  received += std::ssize(bytes);
  auto entry = tensors.upper_bound(start);
  if (entry != tensors.begin()) --entry;
  for (; entry != tensors.end() && entry->first < received; ++entry) {
    const int64_t from = std::max(start, entry->first);
    const int64_t to = std::min(received, EndOf(*entry));
    if (from >= to) continue;
    std::memcpy(entry->second.tensor.mutable_data() + (from - entry->first),
                bytes.data() + (from - start), to - from);
  }
}

absl::Status ExternalData::File::CheckComplete() const {
  for (const auto& entry : tensors) {
    const auto& [name, tensor] = entry.second;
    if (received == 0) {
      return InvalidArgument("tensor '", name,
                             "' needs it, but it was not uploaded; a client does that when it is "
                             "given the model's path");
    }
    if (EndOf(entry) > received) {
      return InvalidArgument("tensor '", name, "' ends at byte ", EndOf(entry),
                             ", but the file has ", received);
    }
    // This copies nothing, and checks the elements.
    const absl::Status valid = Tensor::Borrow(tensor.type(), tensor.bytes(), nullptr).status();
    GW_RETURN_IF_ERROR(Within(valid, "tensor '", name, "'"));
  }
  return absl::OkStatus();
}

}  // namespace gradwire
