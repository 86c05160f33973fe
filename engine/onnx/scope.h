// What the names and attribute references in a graph or function stand for, at one place of use.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

class Scope;

// One use of a function. Its custom rule is another, from the same node.
struct Call {
  const OnnxFunction& function;
  const OnnxNode& node;
  const Scope& caller;
  const OnnxFunction& named;  // What the node calls: `function`, or that of which it is the rule.
  std::string label;          // Of the node, and of the calls around it.
  std::string prefix;         // For the names of its tensors: "block/layer/".

  bool is_rule() const { return &function != &named; }
};

// Keeps references to all that it is given.
class Scope {
 public:
  // `outer` is null for the model's graph and for a function, and `call` outside any function.
  Scope(const Scope* outer, const Call* call) : outer_(outer), call_(call) {}

  const Call* call() const { return call_; }

  // `unique` is empty for an input that a call leaves out. A node's output is not yet `ready`.
  absl::Status Declare(const std::string& name, std::string unique, bool ready);
  // Returns the unique name.
  const std::string& MakeReady(const std::string& name);
  // The innermost that is ready, or else, as nodes may come in any order, the innermost. Or null.
  const std::string* Find(absl::string_view name) const;

  struct Bound {
    const Attribute* value = nullptr;  // Null if it refers to one that the call leaves out.
    const Scope* scope = nullptr;      // Where it was written.
  };
  // Follows references.
  Bound Bind(const Attribute& attribute) const;

 private:
  struct Entry {
    std::string unique;
    bool ready;
  };

  const Scope* outer_;
  const Call* call_;
  absl::flat_hash_map<absl::string_view, Entry> entries_;
};

}  // namespace gradwire
