// A model's structure, generic in its shapes and independent of any file format.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/graph/tensor_spec.h"
#include "engine/program/builder.h"
#include "engine/tensor/tensor.h"

namespace gradwire {

// What a node sees when the graph is specialised on the shapes of one call.
struct NodeInputs {
  Builder& builder;
  Values values;              // One for each of Node::inputs; absent where the name is empty.
  std::vector<Tensor> known;  // Likewise: the contents of those in Node::known_inputs.

  bool has(size_t index) const { return index < values.size() && values[index]; }
  Value operator[](size_t index) const { return values[index]; }
};

struct Control;

struct Node {
  std::string label;                 // For messages: "node 'fc1' (Gemm)".
  std::vector<std::string> inputs;   // An empty name is an optional input left out.
  std::vector<std::string> outputs;  // Likewise.

  // The positions of inputs whose contents decide a shape, such as Reshape's second. If one comes
  // from the call's data, and not just from shapes and constants, the graph is cut before this
  // node.
  std::vector<int> known_inputs;
  // True if the outputs depend on the types of the inputs alone, as those of Shape do.
  bool reads_only_types = false;

  // Emits the node's primitives and returns a value for each named output. It reports errors to
  // the builder, and may be called from several threads at once.
  std::function<Values(const NodeInputs&)> lower;
  // In place of `lower`, for a node that runs subgraphs. See control.h.
  std::shared_ptr<const Control> control;
};

struct WeightSpec {
  std::string name;
  TensorType type;
  bool trainable = false;  // Whether Train updates it when the caller names no weights.
};

// A weight that each batch of training moves, though not by its gradient.
struct RunningStatistic {
  int32_t weight;
  std::string next;  // The tensor that replaces it. Empty if the graph cannot compute one.
};

class Graph;

// How a graph differs while it is trained.
struct TrainingMode {
  std::shared_ptr<const Graph> graph;  // With the same inputs and weights. Null if it does not.
  int64_t batch_normalizations = 0;
  int64_t dropouts = 0;
};

struct GraphDefinition {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<WeightSpec> weights;     // Run-time inputs, whose values belong to a Model.
  std::vector<NamedTensor> constants;  // Compiled in.
  std::vector<Node> nodes;             // In any order.
  TrainingMode training;
  std::vector<RunningStatistic> statistics;  // Of a graph in training mode.
};

// The position of a named tensor among all those of its graph. Its inputs come first, in order.
using TensorId = int32_t;
inline constexpr TensorId kNoTensor = -1;

// Immutable and thread-safe. The versions that training makes of a model all share one Graph.
class Graph {
 public:
  // Refuses a name defined twice or never, a cycle, and a node whose operands fit no input shapes.
  static absl::StatusOr<std::shared_ptr<const Graph>> Create(GraphDefinition definition);

  // Without the last of those checks, for a graph whose inputs have no declared types.
  static absl::StatusOr<std::shared_ptr<const Graph>> CreateUntried(GraphDefinition definition);

  uint64_t id() const { return id_; }
  const std::vector<TensorSpec>& inputs() const { return definition_.inputs; }
  const std::vector<TensorSpec>& outputs() const { return definition_.outputs; }
  const std::vector<WeightSpec>& weights() const { return definition_.weights; }
  const std::vector<NamedTensor>& constants() const { return definition_.constants; }
  // Each after the nodes it reads from.
  const std::vector<Node>& nodes() const { return definition_.nodes; }
  const TrainingMode& training() const { return definition_.training; }
  const std::vector<RunningStatistic>& statistics() const { return definition_.statistics; }

  struct TensorInfo {
    enum class Kind : uint8_t { kInput, kWeight, kConstant, kComputed };
    std::string name;
    Kind kind;
    int index;  // Into inputs(), weights(), constants() or nodes().
  };
  TensorId tensor_count() const { return static_cast<TensorId>(tensors_.size()); }
  const TensorInfo& tensor(TensorId id) const { return tensors_[id]; }
  // kNoTensor if there is none of that name.
  TensorId Find(absl::string_view name) const;

  // The same, but NOT_FOUND.
  absl::StatusOr<TensorId> Resolve(absl::string_view name) const;

  std::vector<TensorId> OutputIds() const;

  // Null if there is no input of that name.
  const TensorSpec* FindInput(absl::string_view name) const;
  // The weight's position in weights(), or NOT_FOUND with the names there are.
  absl::StatusOr<int> WeightIndex(absl::string_view name) const;

 private:
  explicit Graph(GraphDefinition definition);
  absl::Status IndexTensors();
  absl::Status CheckReferences() const;
  absl::Status SortNodes();

  uint64_t id_;
  GraphDefinition definition_;
  std::vector<TensorInfo> tensors_;
  absl::flat_hash_map<std::string, TensorId> ids_;
};

// A constant, or the output of a node without inputs.
bool IsConstant(const Graph& graph, TensorId id);

// The first few names of `items`, quoted, for a message: "'x', 'y'".
template <typename NamedItems>
std::string ListNames(const NamedItems& items) {
  constexpr size_t kShown = 8;
  std::string list = items.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(items.size(), kShown); ++i) {
    absl::StrAppend(&list, i == 0 ? "'" : ", '", items[i].name, "'");
  }
  if (items.size() > kShown) absl::StrAppend(&list, " and ", items.size() - kShown, " more");
  return list;
}

// A graph with values for its weights. Copies share both.
struct Model {
  std::shared_ptr<const Graph> graph;
  std::vector<Tensor> weights;  // In the order of graph->weights(), and sealed (see Buffer::Seal).
};

inline Model InTrainingMode(Model model) {
  if (model.graph->training().graph != nullptr)
    model.graph = std::shared_ptr(model.graph->training().graph);
  return model;
}

}  // namespace gradwire
