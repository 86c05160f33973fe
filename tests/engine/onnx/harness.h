// Small models in ONNX text, and ways to run them.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/runtime/engine.h"

namespace gradwire {

inline constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
inline constexpr auto kUnimplemented = absl::StatusCode::kUnimplemented;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

Engine& SharedEngine();

// Of every operator that the importer has.
std::vector<std::string> OperatorNames();

// A whole model, from its graph.
std::string ModelText(absl::string_view graph, int opset = 21);
// In training mode, in which each operator does as the file says.
absl::StatusOr<Model> ImportGraph(absl::string_view graph, int opset = 21);

// The first output of a graph, or the error of importing or evaluating it.
absl::StatusOr<Tensor> EvaluateGraph(absl::string_view graph,
                                     const std::vector<NamedTensor>& inputs = {});

// Each element is rounded to `dtype`.
Tensor MakeTensor(DType dtype, const Dims& shape, const std::vector<double>& elements);
std::vector<double> Elements(const Tensor& tensor);

// Fails the test, and gives no elements, if there is an error.
std::vector<double> Elements(const absl::StatusOr<Tensor>& result);

void ExpectError(const absl::Status& status, absl::StatusCode code, absl::string_view message);

}  // namespace gradwire
