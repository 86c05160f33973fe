// Turns the Tensor messages of a request into the engine's tensors.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/graph/graph.h"
#include "engine/train/options.h"
#include "gradwire/v1/gradwire.pb.h"
#include "server/rpc/request_memory.h"

namespace gradwire::server {

using TensorMessages = google::protobuf::RepeatedPtrField<v1::Tensor>;

using NameViews = absl::InlinedVector<absl::string_view, 8>;

inline NameViews Views(const google::protobuf::RepeatedPtrField<std::string>& names) {
  return {names.begin(), names.end()};
}

// Where plain numbers come without a dtype or a shape, it takes them from the graph. Whether a
// tensor suits the graph is left to the engine. Raw bytes are borrowed, not copied.
class TensorDecoder {
 public:
  // Whether a message without elements stands for a Tensor::Placeholder.
  enum class Placeholders : uint8_t { kRefused, kAllowed };

  // `request` owns the messages, and tensors that borrow from it keep it alive.
  TensorDecoder(const Graph& graph, std::shared_ptr<const RequestMemory> request,
                Placeholders placeholders = Placeholders::kRefused)
      : graph_(graph), request_(std::move(request)), placeholders_(placeholders) {}

  // With a `loss`, one of them may be its target. A sparse one becomes the three of sparse.h.
  absl::StatusOr<std::vector<NamedTensor>> Inputs(const TensorMessages& messages,
                                                  const Loss* loss = nullptr);
  absl::StatusOr<std::vector<NamedTensor>> Tangents(const TensorMessages& messages,
                                                    absl::Span<const NamedTensor> inputs);
  absl::StatusOr<Tensor> Cotangent(const v1::Tensor& message, absl::string_view of);
  absl::StatusOr<Tensor> Cotangent(const v1::Tensor& message, const TensorType& of);

  // How to reply to the tensors decoded so far: RAW or NUMBERS.
  absl::StatusOr<v1::Encoding> ReplyEncoding(v1::Encoding requested) const;

 private:
  // Called only if the message leaves something out.
  using Expected = absl::FunctionRef<TensorSpec()>;

  absl::Status AddInput(const v1::Tensor& message, const Loss* loss,
                        std::vector<NamedTensor>& tensors);
  absl::Status AddSparse(const v1::Tensor& message, const TensorSpec& spec,
                         std::vector<NamedTensor>& tensors);
  absl::StatusOr<Tensor> DecodeCotangent(const v1::Tensor& message, Expected expected);
  absl::StatusOr<Tensor> Dense(const v1::Tensor& message, Expected expected);
  // The message's elements in `shape`, which for plain numbers may be left empty.
  absl::StatusOr<Tensor> Elements(const v1::Tensor& message, Dims shape, Expected expected);

  const Graph& graph_;
  std::shared_ptr<const RequestMemory> request_;
  Placeholders placeholders_;
  bool saw_raw_ = false;
};

}  // namespace gradwire::server
