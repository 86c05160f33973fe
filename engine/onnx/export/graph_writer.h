// Collects the nodes of an ONNX graph, for the rules that export primitives.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/onnx/expansion.h"
#include "engine/onnx/model_file.h"
#include "engine/program/program.h"

namespace gradwire {

// The opset that all rules write in: the oldest in which the reductions agree on their inputs.
inline constexpr int64_t kExportOpset = 18;

// The first error sticks, so a rule needs no checks between its steps.
class GraphWriter {
 public:
  struct WrittenNode {
    std::string op;  // After its domain and a dot, unless that is ONNX's own.
    Strings inputs;
    Strings outputs;
    Attributes attributes;  // Integers, floats, strings and lists of integers.
  };

  // Adds a node of one output, and returns its name.
  std::string Add(std::string op, Strings inputs, Attributes attributes = {});
  // The same for a node of several.
  Strings AddMany(std::string op, Strings inputs, Attributes attributes, int outputs);

  // These add initializers.
  std::string Constant(Tensor tensor);
  std::string Ints(DimSpan list) { return Constant(Tensor::Of({std::ssize(list)}, list)); }
  std::string Scalar(DType dtype, double value) { return Constant(Tensor::Scalar(dtype, value)); }

  std::string Reshape(const std::string& x, DimSpan shape);
  std::string Expand(const std::string& x, DimSpan shape) {
    return Add("Expand", {x, Ints(shape)});
  }
  std::string Cast(const std::string& x, DType dtype);
  std::string Transpose(const std::string& x, Dims permutation);
  // The int64 numbers start, start + step, ... of which there are `count`.
  std::string Range(int64_t start, int64_t count, int64_t step = 1);

  // Between the engine's images, [N, spatial..., C], and ONNX's, [N, C, spatial...]. There and back
  // adds nothing that stays, as not every runtime would see that the two cancel.
  std::string ChannelsFirst(const std::string& x, int64_t rank);
  std::string ChannelsLast(const std::string& image, int64_t rank);
  bool CameChannelsFirst(const std::string& x) const { return channels_first_.contains(x); }

  // Removes the nodes that none of `results` depends on.
  void KeepOnly(const Strings& results);

  // Returns a name to go on with.
  std::string Fail(const absl::Status& status) {
    status_.Update(status);
    return "";
  }
  const absl::Status& status() const { return status_; }

  UniqueNames& names() { return names_; }
  const std::vector<WrittenNode>& nodes() const { return nodes_; }
  const std::vector<NamedTensor>& constants() const { return constants_; }

 private:
  UniqueNames names_;
  std::vector<WrittenNode> nodes_;
  std::vector<NamedTensor> constants_;
  absl::flat_hash_map<std::string, std::string> small_constants_;  // By their types and bytes.
  absl::flat_hash_map<std::string, std::string> channels_first_;   // By what ChannelsLast gave.
  absl::Status status_;
};

// One instruction to write.
struct Writing {
  GraphWriter& graph;
  const Program& program;
  const Instruction& instruction;
  Strings operands;  // Their names.

  const Instruction& operand(int index) const { return program[instruction.operands[index]]; }
};

// Returns the name of its result. `arguments` are the names of the program's inputs.
std::string WriteInstruction(const Writing& writing, const Strings& arguments);

// Writes all of a program, applied to `arguments`, and returns the names of its outputs.
Strings WriteProgram(const Program& program, const Strings& arguments, GraphWriter& graph);

// The rule for the primitives of Family::kWindow. Returns the name of the result.
std::string WriteWindow(const Writing& writing);

// The element-wise operator `op`. Between windows, it works in their layout.
std::string WriteElementwise(const Writing& writing, const char* op);

}  // namespace gradwire
