// The table that operators_test.cc runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/tensor/shape.h"

namespace gradwire {

struct Literal {
  std::optional<DType> dtype;  // Empty for each floating-point type in turn.
  Dims shape;
  std::vector<double> elements;
};

struct OperatorRow {
  std::string node;  // In ONNX text, without its outputs. The inputs are named a, b, c, ...
  std::vector<Literal> inputs;
  std::vector<Literal> outputs;
  int opset = 21;
  // The gradient of the first output's sum with respect to `a`. A row has one only at a kink,
  // where it stands in for finite differences.
  std::vector<double> slope;
};

const std::vector<OperatorRow>& OperatorRows();

}  // namespace gradwire
