#include "engine/program/program.h"

#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"

namespace gradwire {

const char* Name(Op op) {
  static constexpr const char* kNames[] = {
#define GRADWIRE_NAME(name, ...) #name,
      GRADWIRE_OPS(GRADWIRE_NAME)
#undef GRADWIRE_NAME
  };
  return kNames[std::to_underlying(op)];
}

int64_t Program::Footprint() const {
  int64_t bytes = size() * int64_t{sizeof(Instruction)};
  for (const Instruction& instruction : instructions) {
    // A sealed constant belongs to the graph.
    if (instruction.constant && !instruction.constant.buffer().sealed()) {
      bytes += instruction.type.bytes();
    }
  }
  return bytes;
}

ValueId Routine::ValueOf(size_t result) const {
  const size_t position = results[result];
  const size_t inputs = program->inputs.size();
  return position < inputs ? program->inputs[position] : program->outputs[position - inputs];
}

std::vector<TensorType> Routine::ResultTypes() const {
  std::vector<TensorType> types;
  types.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) types.push_back((*program)[ValueOf(i)].type);
  return types;
}

ProgramPtr Routine::ToProgram() const {
  auto whole =
      std::make_shared<Program>(Program{program->instructions, program->inputs, {}, NewUniqueId()});
  for (size_t i = 0; i < results.size(); ++i) whole->outputs.push_back(ValueOf(i));
  return whole;
}

uint64_t NewUniqueId() {
  static std::atomic<uint64_t> next = 1;
  return next++;
}

std::string ToString(const Program& program) {
  std::string text;
  for (ValueId id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program[id];
    absl::StrAppend(&text, "%", id, " = ", Name(instruction.op));
    for (const ValueId operand : instruction.operands) absl::StrAppend(&text, " %", operand);
    if (!instruction.attributes.empty()) {
      absl::StrAppend(&text, " ", ToString(instruction.attributes));
    }
    if (instruction.constant && instruction.constant.size() == 1) {
      absl::StrAppend(&text, " ", instruction.constant.DoubleAt(0));
    }
    absl::StrAppend(&text, " : ", ToString(instruction.type), "\n");
  }
  text += "return";
  for (const ValueId output : program.outputs) absl::StrAppend(&text, " %", output);
  return text + "\n";
}

}  // namespace gradwire
