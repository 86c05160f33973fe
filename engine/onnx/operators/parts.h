// For operators that expand to other nodes. A recurrent one is a Scan over one node, its cell.
#pragma once

#include "engine/onnx/expansion.h"
#include "engine/onnx/operator.h"

namespace gradwire {

// The cell is (states, an element of each sequence, constants) -> (next states, stacked outputs).
// An empty name among the sequences or constants leaves out that input of the cell.
struct Recurrence {
  const Operator& cell;
  Attributes attributes;
  Strings states;
  Strings sequences;  // Along their first axis.
  Strings constants;
  size_t stacked = 0;
  bool reverse = false;
};

// Appends the parts that one node expands to.
class Expansion {
 public:
  Expansion(const OnnxNode& whole, UniqueNames& names, std::vector<OnnxNode>& parts)
      : whole_(whole), names_(names), parts_(parts) {}

  // `count` new names.
  Strings Fresh(size_t count);
  void Add(const Operator& op, Strings inputs, Strings outputs, Attributes attributes);
  // Returns the last states, and then the stacked outputs in the order of the sequences.
  Strings Scan(const Recurrence& recurrence);

 private:
  const OnnxNode& whole_;
  UniqueNames& names_;
  std::vector<OnnxNode>& parts_;
};

}  // namespace gradwire
