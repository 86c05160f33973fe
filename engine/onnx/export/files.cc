#include "engine/onnx/export/files.h"

#include <limits>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "engine/onnx/format/outline.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

constexpr int64_t kMaxModelBytes = std::numeric_limits<int32_t>::max();
// More than a tensor's elements add to the lengths of the messages around them.
constexpr int64_t kFramingBytes = 64;
// Shape inference reads small tensors, and only those inside the model.
constexpr int64_t kMinExternalBytes = 1024;
// So that a reader can map each tensor into memory.
constexpr int64_t kPageBytes = 4096;

void SetPlace(const std::string& location, const OnnxFiles::Placed& placed,
              onnx::TensorProto& proto) {
  const auto add = [&](const char* key, const std::string& value) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  };
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  add("location", location);
  add("offset", absl::StrCat(placed.offset));
  add("length", absl::StrCat(placed.tensor.type().bytes()));
}

}  // namespace

absl::StatusOr<OnnxFiles> ToFiles(onnx::ModelProto outline, const std::vector<Tensor>& tensors,
                                  const ExportOptions& options) {
  std::vector<onnx::TensorProto*> protos;
  Collect(outline, protos);
  std::erase_if(protos, [&](const auto* proto) { return !FindOutlined(*proto, tensors); });
  auto whole_bytes = static_cast<int64_t>(outline.ByteSizeLong());
  for (const onnx::TensorProto* proto : protos) {
    whole_bytes += FindOutlined(*proto, tensors)->type().bytes() + kFramingBytes;
  }
  const bool has_data = options.external_data || whole_bytes > kMaxModelBytes;

  // Readers look for the external data of dense tensors alone.
  std::vector<onnx::SparseTensorProto*> sparse;
  Collect(outline, sparse);
  absl::flat_hash_set<const onnx::TensorProto*> must_stay;
  for (const auto* proto : sparse) must_stay.insert({&proto->values(), &proto->indices()});

  OnnxFiles files;
  int64_t end = 0;
  for (onnx::TensorProto* proto : protos) {
    const Tensor& tensor = *FindOutlined(*proto, tensors);
    proto->clear_segment();
    if (has_data && tensor.type().bytes() >= kMinExternalBytes && !must_stay.contains(proto)) {
      files.data.push_back({RoundUp(end, kPageBytes), tensor});
      SetPlace(options.data_location, files.data.back(), *proto);
      end = files.data.back().offset + tensor.type().bytes();
    } else {
      proto->set_raw_data(std::string(tensor.bytes()));
    }
  }
  if (outline.ByteSizeLong() > kMaxModelBytes) {
    return absl::ResourceExhaustedError("the model passes 2 GiB even without its external data");
  }
  files.model = outline.SerializeAsString();
  return files;
}

}  // namespace gradwire
