// What to train, against which loss, and how. Defaults and formulas are PyTorch's.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace gradwire {

struct Loss {
  enum class Kind : uint8_t {
    kTensor,            // `tensor` is the loss: one element, computed by the graph.
    kMeanSquaredError,  // The mean over all elements of (tensor - target)^2.
    kCrossEntropy,      // `tensor` holds logits, classes last; `target` holds integer classes.
  };
  Kind kind = Kind::kTensor;
  std::string tensor;
  std::string target;  // The name of a tensor in the data, which need not be a graph input.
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

struct Optimizer {
  std::variant<Sgd, Adam> rule = Adam{};
  double learning_rate = 1e-3;
  double weight_decay = 0;  // Adds weight_decay * weight to the gradient.
};

// How the learning rate moves over the steps of one Trainer.
struct Schedule {
  enum class Kind : uint8_t { kConstant, kCosine };
  Kind kind = Kind::kConstant;
  int64_t total_steps = 0;  // Where the cosine reaches 0. 0: the steps of the one call to Fit.
};

struct TrainOptions {
  Loss loss;
  Optimizer optimizer;
  Schedule schedule;
  std::vector<std::string> trainable;  // Empty for the weights that the graph marks trainable.
  int64_t epochs = 1;
  int64_t batch_size = 0;  // 0: all the rows in one batch. An epoch's last batch may be short.
  bool shuffle = true;
  // With the steps that the model has trained so far, it decides each shuffle and random draw.
  uint64_t seed = 0;
};

}  // namespace gradwire
