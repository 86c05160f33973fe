// Straight-line SSA over primitives, with static shapes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/program/op.h"
#include "engine/tensor/tensor.h"

namespace gradwire {

// The position of an instruction, which also names its one result.
using ValueId = int32_t;

// Where an instruction came from, such as "node 'fc1' (Gemm)", for errors at run time.
using Origin = std::shared_ptr<const std::string>;

struct Program;
using ProgramPtr = std::shared_ptr<const Program>;

// Positions among the inputs or outputs of a program.
using Positions = std::vector<int32_t>;

struct Instruction {
  Op op = Op::kConstant;
  TensorType type;
  absl::InlinedVector<ValueId, 4> operands;
  Dims attributes;
  Tensor constant;  // For Op::kConstant.
  // For Op::kOverride: (the other operands, then a tangent for each) -> the tangent of the result.
  // Null for a derivative of zero.
  ProgramPtr rule;
  Origin origin;
};

// Made by a Builder and immutable after that. Operands come before their users, and every
// instruction but an input is needed by some output.
struct Program {
  std::vector<Instruction> instructions;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  uint64_t id = 0;  // Unique in the process: the key to everything derived from this program.

  const Instruction& operator[](ValueId value) const { return instructions[value]; }
  ValueId size() const { return static_cast<ValueId>(instructions.size()); }

  // Roughly the memory that the program holds.
  int64_t Footprint() const;
};

// A program without the outputs that would only copy an input or another output.
struct Routine {
  ProgramPtr program;
  Positions results;  // Among the program's inputs followed by its outputs.

  ValueId ValueOf(size_t result) const;
  std::vector<TensorType> ResultTypes() const;
  // With an output for each result.
  ProgramPtr ToProgram() const;
  int64_t Footprint() const { return program->Footprint(); }
};

// For each instruction, whether it depends on an input at position `first_input` or later.
template <typename Instructions>
std::vector<bool> DependsOnInputs(const Instructions& instructions, size_t first_input) {
  std::vector<bool> depends;
  for (const Instruction& instruction : instructions) {
    bool found = instruction.op == Op::kInput &&
                 instruction.attributes[0] >= static_cast<int64_t>(first_input);
    for (const ValueId operand : instruction.operands) found = found || depends[operand];
    depends.push_back(found);
  }
  return depends;
}

// A number that no other call returns, for ids in cache keys.
uint64_t NewUniqueId();

// One instruction a line: "%2 = Add %0 %1 : float32[3]".
std::string ToString(const Program& program);

}  // namespace gradwire
