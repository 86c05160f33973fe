// Finds what each node names: an operator, one of the model's functions, or nothing.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "onnx/onnx_pb.h"

namespace gradwire {

// "ai.onnx" is another name for the default domain.
inline absl::string_view Canonical(absl::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

// The functions that a model's graph can reach. An operator of the engine hides one of its name.
class Reach {
 public:
  struct Function {
    onnx::FunctionProto* proto;
    std::vector<onnx::AttributeProto> defaults;
    std::optional<int> backward;
  };

  // Fails with all the unsupported operators within reach.
  absl::Status Explore(onnx::ModelProto& model);

  std::vector<Function>& functions() { return functions_; }
  // The position in functions() of what a node calls.
  int CalledBy(const onnx::NodeProto& node) const { return positions_.at(KeyOf(node)); }

 private:
  using Key = std::tuple<std::string, std::string, std::string>;  // Domain, name and overload.

  static Key KeyOf(const onnx::NodeProto& node);
  std::optional<int> Visit(const Key& key);
  void Visit(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes);

  std::map<Key, onnx::FunctionProto*> defined_;
  std::map<Key, int> positions_;
  std::vector<Function> functions_;
  std::set<std::string> unsupported_;
};

}  // namespace gradwire
