// The tensors that a model keeps in other files.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "engine/onnx/upload.h"
#include "engine/tensor/tensor.h"
#include "onnx/onnx_pb.h"

namespace gradwire {

// Each is allocated when the model names it, and filled as its file streams past. No file is ever
// held, so the weights are in memory once.
class ExternalData {
 public:
  explicit ExternalData(const Upload& upload) : upload_(upload) {}

  // A tensor of `type`, whose elements are not yet there.
  absl::StatusOr<Tensor> Reserve(const onnx::TensorProto& proto, const TensorType& type);
  // Reads all the upload's pieces. Fails unless they complete every tensor.
  absl::Status Fill();

 private:
  struct File {
    std::map<int64_t, NamedTensor> tensors;  // By offset. None is empty, and no two overlap.
    int64_t received = 0;

    void Append(absl::string_view bytes);
    absl::Status CheckComplete() const;
  };

  const Upload& upload_;
  std::map<std::string, File, std::less<>> files_;
  int64_t reserved_bytes_ = 0;
};

}  // namespace gradwire
