// The options and results of the client's calls. gradwire.proto has the full account of each field.
// A `version` of 0 in options means the latest.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gradwire/tensor.h"

namespace gradwire::client {

using Names = std::vector<std::string>;

// ---- Evaluate and Gradient ----

struct EvaluateOptions {
  Names outputs;  // Any tensors of the graph. By default its declared outputs.
  int64_t version = 0;
};

struct VersionedTensors {
  int64_t version = 0;
  Tensors tensors;
};

// With y for the tensor `of`, and x for each of `wrt`.
enum class GradientKind : uint8_t {
  kVjp = 1,     // gradients[x]: that of sum(cotangent * y).
  kPerExample,  // gradients[x]: the same for each row of the inputs alone.
  kJvp,         // tensor: the derivative of y along `tangents`.
  kJacobian,    // gradients[x]: with the shape of y + that of x.
  kHessian,     // gradients["a,b"]: with the shape of y + that of a + that of b.
  kHvp,         // gradients[x]: the derivative of its VJP along `tangents`.
  kDerivative,  // tensor: y differentiated for each of `wrt` in turn, to any order.
};

enum class Mode : uint8_t { kAuto, kForward, kReverse };

// A cotangent or tangent with one more axis than its tensor, in front, is many at once.
struct GradientOptions {
  GradientKind kind = GradientKind::kVjp;
  std::string of;  // It may be left out if the graph has one output.
  Names wrt;
  std::optional<Tensor> cotangent;  // By default all ones.
  Tensors tangents;
  Mode mode = Mode::kAuto;
  int64_t version = 0;
};

struct GradientResult {
  int64_t version = 0;
  Tensor value;  // Of y.

  // One or the other: see GradientKind.
  Tensors gradients;
  Tensor tensor;
};

struct TapeOptions {
  std::string of;
  Names wrt;
  // How long the server keeps the tape after each use. By default a minute.
  std::optional<std::chrono::nanoseconds> ttl;
};

// ---- Graphs ----

struct TensorSpec {
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<Dimensions> shape;  // Unset if even the rank is open.
  bool sparse = false;
};

struct InferredShapes {
  int64_t version = 0;
  std::vector<TensorSpec> outputs;
};

struct WeightSpec {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;
  bool trainable = false;
};

struct Version {
  int64_t number = 0;
  std::chrono::system_clock::time_point create_time;
  int64_t parent_version = 0;  // 0 if it was uploaded.
  int64_t steps = 0;
  std::optional<double> loss;
};

struct GraphInfo {
  std::string name;
  int64_t version = 0;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<WeightSpec> weights;
  std::vector<Version> versions;
};

struct ExportOptions {
  int64_t version = 0;
  // Puts the weights in "<path>.data" even if the model would be under 2 GiB with them.
  bool external_data = false;
};

// A Gradient call with shapes in place of its tensors.
struct DerivativeSpec {
  GradientKind kind = GradientKind::kVjp;
  std::map<std::string, Shape> inputs;
  std::string of;
  Names wrt;
  std::optional<Shape> cotangent;
  std::map<std::string, Shape> tangents;
  Mode mode = Mode::kAuto;
};

struct Exported {
  int64_t version = 0;
  bool has_external_data = false;
};

struct ServerInfo {
  std::string version;
  std::string commit;
  std::string simd_target;
  Names devices;
  std::string device;
  int threads = 0;
  std::map<std::string, int64_t> limits;  // By their names in the proto.
};

// ---- Train ----

// In a loss, `target` names a tensor of the data.
struct MeanSquaredError {
  std::string prediction;
  std::string target;
};

struct CrossEntropy {
  std::string logits;
  std::string target;
};

// Formulas and defaults are PyTorch's.
struct Adam {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

struct Sgd {
  double learning_rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
};

// Takes the learning rate to 0 along half a cosine wave, by default over the call's steps.
struct Cosine {
  int64_t total_steps = 0;
};

struct TrainProgress {
  int64_t steps = 0;
  int64_t total_steps = 0;
  int64_t epoch = 0;
  double loss = 0;
  bool epoch_end = false;
};

struct TrainOptions {
  // A string names a tensor of one element that the graph computes.
  std::variant<std::string, MeanSquaredError, CrossEntropy> loss;
  std::variant<Adam, Sgd> optimizer;
  std::optional<Cosine> schedule;
  Names trainable;  // By default the weights that Describe marks.
  int64_t epochs = 1;
  int64_t batch_size = 0;  // 0 puts all rows in one batch.
  bool shuffle = true;
  uint64_t seed = 0;
  // Runs on the calling thread. Returning false cancels the call.
  std::function<bool(const TrainProgress&)> progress;
};

struct TrainResult {
  int64_t version = 0;
  int64_t parent_version = 0;
  int64_t steps = 0;
  double loss = 0;
  std::vector<double> epoch_losses;
};

}  // namespace gradwire::client
