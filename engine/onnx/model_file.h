// What an ONNX file says, in plain types. All names are valid UTF-8.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "engine/graph/tensor_spec.h"
#include "engine/tensor/tensor.h"

namespace gradwire {

struct Operator;

using Attribute = std::variant<int64_t, float, std::string, Tensor, Dims, std::vector<float>>;
using Metadata = std::map<std::string, std::string>;

struct OnnxNode {
  const Operator* op = nullptr;  // Never null.
  int64_t opset = 0;             // The file's version of the operator's domain.
  std::string label;             // See Node::label.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  Metadata metadata;
};

struct Initializer {
  std::string name;
  Tensor tensor;      // Sealed.
  Metadata metadata;  // That of the value_info or input of the same name.
};

struct ModelFile {
  std::string producer;
  Metadata metadata;               // The graph's.
  std::vector<TensorSpec> inputs;  // Without those that have an initializer.
  std::vector<TensorSpec> outputs;
  std::vector<Initializer> initializers;
  std::vector<OnnxNode> nodes;
};

}  // namespace gradwire
