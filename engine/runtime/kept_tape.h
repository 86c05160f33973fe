// A forward pass whose backward pass comes in a later call.
#pragma once

#include <memory>
#include <stop_token>
#include <vector>

#include "engine/runtime/engine.h"

namespace gradwire {

// Holds its model and copies of its inputs. Thread-safe, though backward passes take turns. The
// engine must outlive it.
class KeptTape {
 public:
  // Evaluates `call`, and records what the gradient of `of` for each of `wrt` needs. Those two are
  // as in a GradientCall.
  static absl::StatusOr<std::shared_ptr<KeptTape>> Record(Engine& engine, const Model& model,
                                                          const EvaluateCall& call,
                                                          absl::string_view of,
                                                          absl::Span<const absl::string_view> wrt,
                                                          const std::stop_token& stop = {});
  ~KeptTape();

  // The results of the Evaluate. Only the first call gets them.
  std::vector<NamedTensor> TakeOutputs();

  // As a GradientCall with this cotangent would give. With `last`, the tape is freed as the pass
  // goes, and later calls fail with FAILED_PRECONDITION; a wrong cotangent leaves it whole.
  absl::StatusOr<GradientResult> Backward(const Tensor& cotangent, bool last,
                                          const std::stop_token& stop = {});

  // The type of `of`.
  const TensorType& value_type() const;
  // The memory that it holds, without the model.
  int64_t bytes() const;

 private:
  struct State;
  explicit KeptTape(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace gradwire
