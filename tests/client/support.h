// A real server for the tests, and checks on what it answers.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "gradwire/client.h"
#include "gradwire/control.h"

namespace gradwire::client {

using Doubles = std::vector<double>;

// One server process on free loopback ports serves all the tests, from the first that asks for it.
const std::string& ServerAddress();
Client TestClient();

// Runs a program to its end, and gives its exit code.
int RunProgram(std::vector<std::string> command);

// The value, or else an exception, which GoogleTest reports as the test's failure.
template <typename T>
T Ok(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// Builds the model, has ONNX's checker pass it, and puts it under a new name, which it gives.
std::string Put(const GraphBuilder& builder);

void ExpectTensor(const Tensor& tensor, const Shape& shape, const Doubles& elements,
                  double tolerance = 1e-12);
void ExpectError(const absl::Status& status, absl::StatusCode code, const std::string& text);

// How errors name the line of the call, or one near it.
std::string Line(int offset = 0, Location where = Location::current());

}  // namespace gradwire::client
