// The parts of the table for ONNX's general operators.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {

std::vector<OperatorRow> ElementwiseRows();
std::vector<OperatorRow> IndexingRows();
std::vector<OperatorRow> AlgebraRows();

// An element-wise operator, on both sides of every kink, against its formula.
inline OperatorRow Formula(const std::string& node, double (*formula)(double),
                           const Numbers& points = {-4, -1.5, -0.25, 0.5, 2, 3.5}) {
  Numbers values(points.size());
  std::ranges::transform(points, values.begin(), formula);
  return {node, {Floats(points)}, {Floats(values)}};
}

}  // namespace gradwire
