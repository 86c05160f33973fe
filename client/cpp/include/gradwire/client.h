// The client of a Gradwire server. Every call blocks, and one that fails gives the server's code
// and message.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "gradwire/messages.h"

namespace gradwire::client {
namespace internal {

class Channel;
class Stream;

// Where calls go, and how long each may take.
struct Endpoint {
  std::shared_ptr<Channel> channel;
  std::optional<std::chrono::nanoseconds> timeout;
};

}  // namespace internal

// A forward pass that the server keeps, which pins its version of the graph. Destroying it frees
// the server's memory. Threads may share one for Gradient.
class Tape {
 public:
  Tape(Tape&& other) noexcept;
  Tape& operator=(Tape other) noexcept;
  ~Tape();

  // What the forward pass gave.
  const VersionedTensors& outputs() const { return outputs_; }
  // The server's name for it. Empty once released.
  const std::string& handle() const { return handle_; }

  // The VJP, without another forward pass. The cotangent is by default all ones.
  absl::StatusOr<GradientResult> Gradient(const std::optional<Tensor>& cotangent = {}) const;
  // The same as the tape's last use, which frees it as the backward pass goes.
  absl::StatusOr<GradientResult> GradientAndRelease(const std::optional<Tensor>& cotangent = {});
  absl::Status Release();

 private:
  friend class Client;
  Tape(internal::Endpoint endpoint, std::string handle, VersionedTensors outputs);

  absl::StatusOr<GradientResult> Backward(const std::optional<Tensor>& cotangent, bool last) const;

  internal::Endpoint endpoint_;
  std::string handle_;
  VersionedTensors outputs_;
};

// Evaluate and Gradient for tight loops, on streams that stay open, which saves the cost of
// starting each call. A request that the server refuses leaves them open. One that times out or
// loses the connection ends its stream, and the next starts another. For one thread at a time.
class Session {
 public:
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  absl::StatusOr<VersionedTensors> Evaluate(const std::string& graph, const Tensors& inputs,
                                            const EvaluateOptions& options = {});
  absl::StatusOr<GradientResult> Gradient(const std::string& graph, const Tensors& inputs,
                                          const GradientOptions& options);

 private:
  friend class Client;
  explicit Session(internal::Endpoint endpoint);

  internal::Endpoint endpoint_;
  std::unique_ptr<internal::Stream> evaluations_;
  std::unique_ptr<internal::Stream> gradients_;
};

// Thread-safe. Copies, tapes and sessions share the connection, and may outlive the original.
class Client {
 public:
  // Connects to "HOST:PORT" at the first call, and again whenever the connection is lost.
  explicit Client(const std::string& address);

  // A copy whose every call, and those of its tapes and sessions, fails with DEADLINE_EXCEEDED
  // after this long. By default there is no limit.
  Client WithTimeout(std::chrono::nanoseconds timeout) const;

  // Uploads a model as the next version of a graph: the bytes of a .onnx file, or ONNX's text.
  absl::StatusOr<GraphInfo> Put(const std::string& graph, absl::string_view onnx) const;
  absl::StatusOr<GraphInfo> PutText(const std::string& graph, absl::string_view text) const;
  // A .onnx file, with its external data, which must be inside that file's folder.
  absl::StatusOr<GraphInfo> PutFile(const std::string& graph,
                                    const std::filesystem::path& path) const;

  // Saves one version as a standard ONNX model. A call that fails changes no file.
  absl::StatusOr<Exported> Export(const std::string& graph, const std::filesystem::path& path,
                                  const ExportOptions& options = {}) const;
  // Saves a plain ONNX model that computes a derivative. ExportGraphRequest names its tensors.
  absl::StatusOr<Exported> ExportDerivative(const std::string& graph,
                                            const std::filesystem::path& path,
                                            const DerivativeSpec& derivative,
                                            const ExportOptions& options = {}) const;

  absl::StatusOr<GraphInfo> Describe(const std::string& graph, int64_t version = 0) const;
  // Each graph's latest version.
  absl::StatusOr<std::map<std::string, Version>> List() const;
  absl::Status Delete(const std::string& graph) const;
  // With no names, all of them.
  absl::StatusOr<VersionedTensors> Weights(const std::string& graph, const Names& names = {},
                                           int64_t version = 0) const;
  absl::StatusOr<ServerInfo> Info() const;

  absl::StatusOr<VersionedTensors> Evaluate(const std::string& graph, const Tensors& inputs,
                                            const EvaluateOptions& options = {}) const;
  absl::StatusOr<GradientResult> Gradient(const std::string& graph, const Tensors& inputs,
                                          const GradientOptions& options) const;
  absl::StatusOr<Tape> EvaluateAndKeep(const std::string& graph, const Tensors& inputs,
                                       const TapeOptions& tape,
                                       const EvaluateOptions& options = {}) const;
  Session OpenSession() const;

  // The types that Evaluate would give. An input needs only its shape, unless its elements decide
  // another shape: then it goes in `inputs`.
  absl::StatusOr<InferredShapes> InferShapes(const std::string& graph,
                                             const std::map<std::string, Shape>& shapes,
                                             const Tensors& inputs = {},
                                             const EvaluateOptions& options = {}) const;

  // Trains the latest version into a new one. `data` has the graph's inputs and the loss's target,
  // with a row for each example.
  absl::StatusOr<TrainResult> Train(const std::string& graph, const Tensors& data,
                                    const TrainOptions& options) const;
  // The same on the rows of all the chunks, for data that is past the limit of one message.
  absl::StatusOr<TrainResult> TrainOnChunks(const std::string& graph,
                                            absl::Span<const Tensors> chunks,
                                            const TrainOptions& options) const;

 private:
  internal::Endpoint endpoint_;
};

}  // namespace gradwire::client
