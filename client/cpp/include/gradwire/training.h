// The options and results of the calls that change weights. gradwire.proto has the full account of
// each field. Formulas and defaults are PyTorch's.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// ---- Losses. A `target` names a tensor of the data. ----

struct MeanSquaredError {
  std::string prediction;
  std::string target;
};

struct L1 {
  std::string prediction;
  std::string target;
};

struct Huber {
  std::string prediction;
  std::string target;
  double delta = 1;
};

struct BinaryCrossEntropy {
  std::string logits;
  std::string target;
  std::vector<double> positive_weights;  // One, or one for each place of the last axis.
};

// The target holds integer classes, or probabilities in the shape of the logits.
struct CrossEntropy {
  std::string logits;
  std::string target;
  std::vector<double> class_weights;
  std::optional<int64_t> ignored_label;
  double smoothing = 0;
  int64_t class_axis = -1;
};

// A string names a tensor of one element that the graph computes.
using Loss =
    std::variant<std::string, MeanSquaredError, L1, Huber, BinaryCrossEntropy, CrossEntropy>;

// ---- Optimisers ----

struct Adam {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

struct AdamW {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
};

struct Sgd {
  double learning_rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
};

struct RmsProp {
  double learning_rate = 0.01;
  double alpha = 0.99;
  double epsilon = 1e-8;
  double momentum = 0;
  bool centered = false;
  double weight_decay = 0;
};

struct Adagrad {
  double learning_rate = 0.01;
  double epsilon = 1e-10;
  double learning_rate_decay = 0;
  double weight_decay = 0;
};

using Optimizer = std::variant<Adam, AdamW, Sgd, RmsProp, Adagrad>;

// Limits on the gradients, of which 0 means none.
struct Clipping {
  double value = 0;  // On each element.
  double norm = 0;   // And then on the Euclidean norm of them all.
};

// ---- Schedules ----

// Takes the learning rate to 0 along half a cosine wave, by default over the call's steps.
struct Cosine {
  int64_t total_steps = 0;
};

// Multiplies the learning rate by `factor` after each `every` steps.
struct StepDecay {
  int64_t every = 0;
  double factor = 0.1;
};

struct Schedule {
  std::variant<std::monostate, Cosine, StepDecay> decay;
  int64_t warmup_steps = 0;
  bool cumulative = false;  // Counts steps from the upload, and not from the start of the call.
};

// ---- Calls ----

// Two weights that are one: `follower` equals `leader`, or its transpose.
struct Tie {
  std::string leader;
  std::string follower;
};

// Ends a run after `patience` epochs without a better validation loss, and publishes the best.
struct EarlyStopping {
  int64_t patience = 1;
  double min_delta = 0;
};

struct Guard {
  std::string request_id;  // A call with an id that was published before is not applied again.
  int64_t expected_version = 0;  // If not 0, the call is ABORTED unless this is the latest.
};

struct TrainProgress {
  int64_t steps = 0;
  int64_t total_steps = 0;
  int64_t epoch = 0;
  double loss = 0;  // The mean over this epoch so far.
  double step_loss = 0;
  bool epoch_end = false;
  std::optional<double> validation_loss;
  std::optional<double> validation_accuracy;
};

struct Published {
  int64_t version = 0;
  int64_t chunks = 0;  // How many of the stream's chunks are now on disk.
};

struct TrainOptions {
  Loss loss;
  Optimizer optimizer;
  Clipping clipping;
  Schedule schedule;
  Names trainable;  // Names and patterns. By default the weights that Describe marks.
  Names frozen;     // Those to leave out of them.
  std::vector<Tie> ties;
  int64_t epochs = 1;
  int64_t batch_size = 0;  // 0 puts all rows in one batch.
  int64_t accumulate = 1;  // The batches in a step.
  bool shuffle = true;
  uint64_t seed = 0;
  bool inference_mode = false;  // Runs Dropout and BatchNormalization as Evaluate does.
  std::optional<EarlyStopping> early_stopping;
  Guard guard;

  // These run on the calling thread. Returning false cancels the call.
  std::function<bool(const TrainProgress&)> progress;
  std::function<bool(const Published&)> published;  // For StreamMode::kOnline.
};

enum class StreamMode : uint8_t {
  kGather = 1,  // The chunks are one data set.
  kEachChunk,   // All epochs run on each chunk as it arrives. One version comes at the end.
  kOnline,      // The same, but versions are published as it goes.
};

// Some rows of the data. Every chunk of a stream has the same tensors.
struct Chunk {
  Tensors data;
  bool validation = false;  // For kGather.
  std::string request_id;   // For kOnline, which skips a chunk whose id it knows.
};

// Gives the next chunk, or nothing after the last. An error cancels the call, and is its status.
using ChunkSource = std::function<absl::StatusOr<std::optional<Chunk>>()>;

// A number for each epoch.
struct History {
  std::vector<double> losses;
  std::vector<double> validation_losses;
  std::vector<double> validation_accuracies;
};

struct TrainResult {
  int64_t version = 0;
  int64_t parent_version = 0;
  int64_t steps = 0;
  double loss = 0;
  History history;
  std::optional<int64_t> best_epoch;  // With early stopping: the published one, from 0.
  bool repeated = false;              // The request id was known, and this is that call's result.
  int64_t resumed_steps = 0;          // Those that came from a checkpoint.
};

}  // namespace gradwire::client
