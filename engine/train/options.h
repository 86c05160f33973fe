// What to train, against which loss, and how. Defaults and formulas are PyTorch's, and
// docs/training.md has the full account.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace gradwire {

struct Loss {
  enum class Kind : uint8_t {
    kTensor,  // `tensor` is the loss: one element, computed by the graph.
    kMeanSquaredError,
    kL1,
    kHuber,
    kBinaryCrossEntropy,  // `tensor` holds logits, here and below.
    kCrossEntropy,        // `target` holds integer classes, or probabilities.
  };
  Kind kind = Kind::kTensor;
  std::string tensor;
  std::string target;  // The name of a tensor in the data, which need not be a graph input.

  double delta = 1;  // Where kHuber turns straight.
  // Of each class, or for kBinaryCrossEntropy of a positive example. Empty for all ones.
  std::vector<double> weights;
  // For kCrossEntropy.
  std::optional<int64_t> ignored_label;
  double smoothing = 0;
  int64_t class_axis = -1;

  bool classifies() const { return kind >= Kind::kBinaryCrossEntropy; }
};

struct Sgd {
  double momentum = 0;
  bool nesterov = false;
};

struct Adam {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

struct RmsProp {
  double alpha = 0.99;
  double epsilon = 1e-8;
  double momentum = 0;
  bool centered = false;
};

struct Adagrad {
  double epsilon = 1e-10;
  double learning_rate_decay = 0;
};

struct Optimizer {
  std::variant<Sgd, Adam, RmsProp, Adagrad> rule = Adam{};
  double learning_rate = 1e-3;
  double weight_decay = 0;  // Adds weight_decay * weight to the gradient.
  bool decoupled = false;   // Shrinks the weight instead, which makes Adam AdamW.
  double clip_value = 0;    // 0 for none, here and below.
  double clip_norm = 0;
};

// How the learning rate moves from step to step.
struct Schedule {
  enum class Kind : uint8_t { kConstant, kCosine, kStep };
  Kind kind = Kind::kConstant;  // After the warm-up.
  int64_t total_steps = 0;      // Where the cosine reaches 0. 0: at the end of the one call to Fit.
  int64_t every = 0;            // So many steps, kStep multiplies the rate by `factor`.
  double factor = 0.1;
  int64_t warmup_steps = 0;
  bool cumulative = false;  // Whether it counts the model's steps, and not just the Trainer's.
};

// Two weights that are one: `follower` equals `leader`, or its transpose.
struct Tie {
  std::string leader;
  std::string follower;
};

struct EarlyStopping {
  int64_t patience = 1;
  double min_delta = 0;
};

struct TrainOptions {
  Loss loss;
  Optimizer optimizer;
  Schedule schedule;
  // Names of weights, and patterns that choose among those that the graph marks trainable.
  std::vector<std::string> trainable;  // Empty for all of those.
  std::vector<std::string> frozen;
  std::vector<Tie> ties;
  int64_t epochs = 1;
  int64_t batch_size = 0;  // 0: all the rows in one batch. An epoch's last batch may be short.
  int64_t accumulate = 1;  // Batches in a step.
  bool shuffle = true;
  // With the steps that the model has trained so far, it decides each shuffle and random draw.
  uint64_t seed = 0;
  std::optional<EarlyStopping> early_stopping;
  bool inference_mode = false;  // Whether to run the graph as Evaluate does.
};

}  // namespace gradwire
