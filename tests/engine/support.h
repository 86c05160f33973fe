// What the engine's tests share. A failure inside these helpers throws, which fails the test.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "engine/compile/device.h"
#include "engine/graph/graph.h"
#include "engine/program/ops.h"

namespace gradwire {

using Numbers = std::vector<double>;
using Tensors = std::vector<Tensor>;
using Formula = std::function<Values(const Values&)>;

inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// Matches a Status or StatusOr with that code, whose message holds `text`.
MATCHER_P2(FailsWith, code, text, "") {
  absl::Status status;
  if constexpr (requires { arg.status(); }) {
    status = arg.status();
  } else {
    status = arg;
  }
  *result_listener << status;
  return status.code() == code && std::string(status.message()).find(text) != std::string::npos;
}

Tensor MakeTensor(DType dtype, Dims shape, const Numbers& values);
inline Tensor F32(Dims shape, const Numbers& values) {
  return MakeTensor(DType::kFloat32, std::move(shape), values);
}
inline Tensor F64(Dims shape, const Numbers& values) {
  return MakeTensor(DType::kFloat64, std::move(shape), values);
}
inline Tensor I64(Dims shape, const Numbers& values) {
  return MakeTensor(DType::kInt64, std::move(shape), values);
}
Tensor RandomTensor(std::mt19937& random, const TensorType& type, double low = -1, double high = 1);
Numbers ToNumbers(const Tensor& tensor);

// Within tolerance * (1 + |expected|) everywhere, with NaN only where NaN is expected.
testing::AssertionResult Close(const Numbers& actual, const Numbers& expected, double tolerance);
testing::AssertionResult Close(const Tensor& actual, const Numbers& expected, double tolerance);
testing::AssertionResult Close(const Tensor& actual, const Tensor& expected, double tolerance);

// The program of a formula, for inputs of the types of `examples`.
ProgramPtr Trace(const Formula& formula, const Tensors& examples);
int CountOf(Op op, const Program& program);

// A CPU with one thread, or all there are.
Device& TestDevice(bool threaded = true);
absl::StatusOr<Tensors> TryRun(const ProgramPtr& program, const Tensors& inputs,
                               Device& device = TestDevice());
Tensors RunProgram(const ProgramPtr& program, const Tensors& inputs, Device& device = TestDevice());
// One instruction at a time, which leaves nothing to fuse and no memory to share.
Tensors RunUnfused(const Program& program, const Tensors& inputs);
// The first result of a formula.
Tensor Compute(const Formula& formula, const Tensors& inputs);

// From a graph in ONNX's text syntax, without the header.
Model ModelOf(const std::string& graph);

}  // namespace gradwire
