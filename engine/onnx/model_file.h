// What an ONNX file says, in plain types. All names are valid UTF-8.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "engine/graph/tensor_spec.h"
#include "engine/tensor/tensor.h"

namespace gradwire {

struct Operator;
struct OnnxGraph;

// In the form of engine/graph/sparse.h, with every coordinate in range.
struct SparseTensor {
  Tensor values;
  Tensor indices;
  Tensor shape;
};

// Inside a function: the value that the call gives to the function's attribute of this name.
struct AttributeReference {
  std::string name;
};

using Strings = std::vector<std::string>;
using GraphPtr = std::shared_ptr<OnnxGraph>;
using Attribute = std::variant<int64_t, float, std::string, Tensor, Dims, std::vector<float>,
                               Strings, GraphPtr, SparseTensor, AttributeReference>;
using Attributes = std::map<std::string, Attribute>;
using Metadata = std::map<std::string, std::string>;

struct OnnxNode {
  const Operator* op = nullptr;  // Never null.
  int64_t opset = 0;             // The file's version of the operator's domain.
  std::string label;             // See Node::label.
  Strings inputs;
  Strings outputs;
  Attributes attributes;
  Metadata metadata;  // Only in the model's own graph, whose nodes are not copied many times.

  // Only for a call of one of the model's functions.
  int function = 0;  // Into ModelFile::functions.
  std::string call_name;
};

struct Initializer {
  std::string name;
  Tensor tensor;      // Sealed.
  Metadata metadata;  // That of the value_info or input of the same name.
};

struct SparseInitializer {
  std::string name;
  SparseTensor tensor;
};

// In a subgraph or function, an input or output may have only a name.
struct OnnxGraph {
  std::vector<TensorSpec> inputs;  // Without those that have an initializer.
  std::vector<TensorSpec> outputs;
  std::vector<Initializer> initializers;
  std::vector<SparseInitializer> sparse_initializers;
  std::vector<OnnxNode> nodes;
};

struct OnnxFunction {
  std::string name;  // With its domain.
  OnnxGraph body;
  std::set<std::string> attribute_names;
  Attributes defaults;
  std::optional<int> backward;  // Its custom rule, in ModelFile::functions.
};

struct ModelFile : OnnxGraph {
  std::string producer;
  Metadata metadata;                    // The graph's.
  std::vector<OnnxFunction> functions;  // Those that the graph can reach.
};

}  // namespace gradwire
