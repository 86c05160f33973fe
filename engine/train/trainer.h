// Trains a model into a new one.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/runtime/engine.h"
#include "engine/train/options.h"

namespace gradwire {

// What carries over from one Trainer to the next. Default-constructed, it is that of an untrained
// model. Copies share their tensors, which never change.
struct TrainingState {
  struct WeightState {
    size_t rule = 0;  // The index in Optimizer::rule that made the moments. Another starts afresh.
    int64_t steps = 0;
    std::vector<Tensor> moments;
    Tensor precise;  // A float16 weight in float32, so that small updates add up.
  };
  int64_t steps = 0;
  std::vector<WeightState> weights;  // Empty, or in the order of Graph::weights().
};

struct TrainProgress {
  int64_t steps = 0;        // Taken by this Trainer.
  int64_t total_steps = 0;  // What `steps` will be when this call to Fit ends.
  int64_t epoch = 0;        // From 0, within this call to Fit.
  double loss = 0;          // The mean over this epoch's rows so far, each before its step.
};

struct TrainResult {
  Model model;
  TrainingState state;
  int64_t steps = 0;
  std::vector<double> epoch_losses;  // The mean loss of each epoch of each call to Fit.
};

// Some rows of the training data: graph inputs and the loss's target, by name.
using DataChunk = std::vector<NamedTensor>;

// Works on its own copy of the weights, so the model it starts from can go on serving. One thread
// at a time, and the engine must outlive it. Errors are as for Engine; a loss or weight that stops
// being finite is FAILED_PRECONDITION. After an error the Trainer is only good for destroying.
class Trainer {
 public:
  static absl::StatusOr<std::unique_ptr<Trainer>> Create(Engine& engine, Model model,
                                                         TrainingState state, TrainOptions options);
  ~Trainer();

  // Runs the epochs over the rows of all `chunks` together: how rows are divided into chunks does
  // not change the result. Tensors are split into batches along their first axis, but for scalars
  // and inputs of a fixed shape beside ones with an open first axis, which every batch gets whole.
  // `on_step` is called after each step. Nothing of `chunks` is kept.
  absl::Status Fit(absl::Span<const DataChunk> chunks, const std::stop_token& stop = {},
                   const std::function<void(const TrainProgress&)>& on_step = {});

  // Call once, after at least one Fit.
  absl::StatusOr<TrainResult> Finish();

 private:
  class Run;
  explicit Trainer(std::unique_ptr<Run> run);

  std::unique_ptr<Run> run_;
};

}  // namespace gradwire
