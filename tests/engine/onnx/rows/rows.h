// The parts of the table of operators, and the literals that they are written with.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "tests/engine/onnx/operator_rows.h"

namespace gradwire {

std::vector<OperatorRow> BasicRows();
std::vector<OperatorRow> WindowRows();
std::vector<OperatorRow> LayerRows();
std::vector<OperatorRow> SamplingRows();
std::vector<OperatorRow> ClassicalRows();

using Numbers = std::vector<double>;

inline Literal Floats(const Dims& shape, const Numbers& elements) { return {{}, shape, elements}; }
inline Literal Floats(const Numbers& elements) { return Floats({std::ssize(elements)}, elements); }
inline Literal Float(double value) { return Floats({}, {value}); }
inline Literal Typed(DType dtype, const Numbers& list) { return {dtype, {std::ssize(list)}, list}; }
inline Literal Ints(const Dims& shape, const Numbers& elements) {
  return {DType::kInt64, shape, elements};
}
inline Literal Ints(const Numbers& elements) { return Typed(DType::kInt64, elements); }
inline Literal Bools(const Numbers& elements) { return Typed(DType::kBool, elements); }

// The elements 1, 2, 3, ...
inline Literal Counting(const Dims& shape) {
  Numbers elements(Product(shape));
  std::ranges::generate(elements, [next = 0.0]() mutable { return ++next; });
  return Floats(shape, elements);
}

inline double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace gradwire
