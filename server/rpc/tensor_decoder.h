// Turns the Tensor messages of a request into the engine's tensors.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/graph/graph.h"
#include "engine/train/options.h"
#include "gradwire/v1/gradwire.pb.h"

namespace gradwire::server {

using TensorMessages = google::protobuf::RepeatedPtrField<v1::Tensor>;

// Where plain numbers come without a dtype or a shape, it takes them from the graph. Whether a
// tensor suits the graph is left to the engine. Raw bytes are borrowed, not copied.
class TensorDecoder {
 public:
  // `request` owns the messages, and tensors that borrow from it keep it alive.
  TensorDecoder(const Graph& graph, std::shared_ptr<const void> request)
      : graph_(graph), request_(std::move(request)) {}

  // With a `loss`, one of them may be its target.
  absl::StatusOr<std::vector<NamedTensor>> Inputs(const TensorMessages& messages,
                                                  const Loss* loss = nullptr);
  absl::StatusOr<Tensor> Cotangent(const v1::Tensor& message, absl::string_view of);

  // How to reply to the tensors decoded so far: RAW or NUMBERS.
  absl::StatusOr<v1::Encoding> ReplyEncoding(v1::Encoding requested) const;

 private:
  // `expected` is called only if the message leaves something out.
  absl::StatusOr<Tensor> Decode(const v1::Tensor& message,
                                absl::FunctionRef<TensorSpec()> expected);

  const Graph& graph_;
  std::shared_ptr<const void> request_;
  bool saw_raw_ = false;
};

}  // namespace gradwire::server
