// One step of training as a plan: forward, backward and the optimiser's update.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <vector>

#include "engine/compile/device.h"
#include "engine/runtime/binding.h"
#include "engine/runtime/runtime.h"
#include "engine/train/options.h"

namespace gradwire {

// A weight is trained in float32 at least.
constexpr DType TrainingDType(DType weight) { return Widened(weight); }

// What decides the step, with the types of a batch.
struct StepSpec {
  std::shared_ptr<const Graph> graph;
  Loss loss;
  Optimizer optimizer;
  std::vector<int32_t> trained;  // Indices of weights.
  // The set of coefficients for each. Weights share one if they have the same dtype and step count.
  std::vector<int32_t> cohorts;
  std::vector<DType> cohort_dtypes;
};

// The plan's arguments are each trained weight followed by its moments, the coefficients of each
// cohort, `data`, and a uint64 for its random draws if it makes any.
//
// Its results are the loss before the step, and then the new weights and moments, which may replace
// the old ones in place. The loss is first because it may be one of those old weights.
struct TrainStep {
  std::shared_ptr<const Plan> plan;
  std::vector<Binding> data;  // Tensors of the batch, and frozen weights.
  bool draws = false;
};

// From the cache, if it is there.
absl::StatusOr<std::shared_ptr<const TrainStep>> PrepareTrainStep(
    Runtime& runtime, const StepSpec& spec, absl::Span<const NamedTensor> batch,
    const std::stop_token& stop);

// The weights that the tensor named `name` depends on, ascending.
absl::StatusOr<std::vector<int32_t>> WeightsBehind(const Graph& graph, absl::string_view name);

}  // namespace gradwire
