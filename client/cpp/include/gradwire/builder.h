// Writes an ONNX model from C++ expressions. ops.h has the operators and control.h the control
// flow.
//
// Shapes are the server's to check. Each node is named for the line that made it ("model.cc:12"),
// so the server's errors point there. What only the builder can see, such as a value from another
// builder, does not interrupt the building: Build gives the first such fault, with its line.
#pragma once

#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gradwire/tensor.h"

namespace gradwire::client {
namespace internal {
class Graph;
}

// The last parameter of a call that adds to a graph. A function of your own may take one too and
// pass it on, so that errors point at its caller.
using Location = std::source_location;

// A tensor of a graph that is being built. It is cheap to copy, and safe to keep past its builder.
class Value {
 public:
  // Stands for nothing until it is assigned to.
  Value() = default;

 private:
  friend class internal::Graph;

  std::shared_ptr<internal::Graph> graph_;
  int id_ = 0;
};

using Values = std::vector<Value>;

// A builder and its values are for one thread at a time. Names must differ from one another and
// may not start with "__".
class GraphBuilder {
 public:
  GraphBuilder();
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;

  // A shape is like {"batch", 3}, or {} for a scalar.
  Value Input(const std::string& name, DType dtype, const Dimensions& shape,
              Location where = Location::current());
  // It is fed a Tensor::Sparse, and may be an operand of MatMul.
  Value SparseInput(const std::string& name, DType dtype, const Dimensions& shape,
                    Location where = Location::current());

  // Train updates it. It is dense and floating-point.
  Value Weight(const std::string& name, const Tensor& initial,
               Location where = Location::current());

  // A sparse one is floating-point, and may be an operand of MatMul.
  Value Constant(const Tensor& tensor, Location where = Location::current());

  // Names an inner tensor, so that a call can ask for it or differentiate for it, and returns it.
  // Neither this nor Output may be called inside a lambda of control.h.
  Value Name(const std::string& name, const Value& value, Location where = Location::current());

  // ONNX has every output declare a shape, in which axes may be open.
  Value Output(const std::string& name, const Value& value, const Dimensions& shape,
               Location where = Location::current());

  // The bytes of a .onnx file. Building may go on afterwards.
  absl::StatusOr<std::string> Build(Location where = Location::current()) const;

 private:
  std::shared_ptr<internal::Graph> graph_;
};

}  // namespace gradwire::client
