// Evaluates and differentiates models.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/tensor/tensor.h"

namespace gradwire {

class Runtime;

struct EngineOptions {
  std::string device = "cpu";
  int threads = 0;  // 0: as many as the process's affinity and cgroup quota allow.
  int64_t plan_cache_bytes = int64_t{128} << 20;
  // The most that one plan may need for its outputs and intermediates.
  int64_t max_call_bytes = int64_t{4} << 30;
};

struct EngineInfo {
  std::string simd_target;           // Such as "AVX2".
  std::vector<std::string> devices;  // All that EngineOptions::device may name.
  int threads = 0;
};

struct PlanCacheStats {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t entries = 0;
  int64_t bytes = 0;
};

struct CallOptions {
  // A stop request ends the call with CANCELLED, before its next kernel.
  std::stop_token stop;
  // For a thread that must not be held up. Unless the call has a cached plan that takes some tens
  // of microseconds at most, it does nothing and fails with a status that IsNotQuick recognises.
  bool only_if_quick = false;
};

bool IsNotQuick(const absl::Status& status);

struct EvaluateCall {
  absl::Span<const NamedTensor> inputs;  // Those that the outputs do not need may be left out.
  absl::Span<const absl::string_view> outputs;  // Any tensors; empty for the declared outputs.
};

struct GradientCall {
  absl::Span<const NamedTensor> inputs;
  absl::string_view of;                     // May be empty if the graph has one output.
  absl::Span<const absl::string_view> wrt;  // Inputs and weights.
  Tensor cotangent;  // Of the type of `of`. Left out, it is all ones: the gradient of the sum.
};

struct GradientResult {
  NamedTensor value;
  std::vector<NamedTensor> gradients;  // In the order of `wrt`.
};

// Thread-safe. Results never share memory with a call's inputs.
//
// A name that the graph lacks is NOT_FOUND, any other fault in a call is INVALID_ARGUMENT, and a
// call too large is RESOURCE_EXHAUSTED. Messages name the tensor or node, but not the graph.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Create(const EngineOptions& options = {});
  ~Engine();

  absl::StatusOr<std::vector<NamedTensor>> Evaluate(const Model& model, const EvaluateCall& call,
                                                    const CallOptions& options = {});
  absl::StatusOr<GradientResult> Gradient(const Model& model, const GradientCall& call,
                                          const CallOptions& options = {});

  // Drops the cached plans of a graph that is no longer served.
  void Forget(const Graph& graph);

  EngineInfo info() const;
  PlanCacheStats plan_cache_stats() const;
  Runtime& runtime() { return *runtime_; }

 private:
  explicit Engine(std::unique_ptr<Runtime> runtime);

  std::unique_ptr<Runtime> runtime_;
};

}  // namespace gradwire
