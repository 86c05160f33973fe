// What a GraphBuilder and its values have recorded. Tensors go by number until the model is
// written, so one can be named after it has been used.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gradwire/ops.h"

namespace gradwire::client::internal {

using Id = int;
using Ids = std::vector<Id>;

// An optional input that is left out. It also stands in for a value that could not be used.
constexpr Id kOmitted = 0;

constexpr char kGradwireDomain[] = "ai.gradwire";
constexpr char kTrainingDomain[] = "ai.onnx.preview.training";
constexpr char kFunctionDomain[] = "local";

struct Scope;

// Attributes that hold the names of tensors.
struct TensorName {
  Id id;
};
struct TensorNames {
  Ids ids;
};

using Attribute =
    std::variant<int64_t, std::vector<int64_t>, Tensor, const Scope*, TensorName, TensorNames>;

struct Operator {
  std::string type;
  std::map<std::string, Attribute> attributes;
  std::string domain;
};

struct Node {
  Operator op;
  Location where;
  Ids inputs;
  Ids outputs;
};

// The main graph, or the body of a branch, loop or function.
struct Scope {
  Scope* parent = nullptr;
  bool open = true;
  Ids inputs;
  Ids outputs;
  std::vector<Node> nodes;
  std::set<Id> captures;  // What it, or a scope inside it, uses from outside it.
};

struct Function {
  std::string name;
  const Scope* body;
};

struct TensorInfo {
  DType dtype = DType::kFloat32;
  const Scope* scope = nullptr;
  std::optional<size_t> node;  // Its maker, in the scope. Inputs and initializers have none.
  std::string name;            // If the user gave one.
  std::optional<Dimensions> shape;
  bool sparse = false;
};

// "model.cc:12"
std::string LineOf(Location where);

// After a fault it goes on taking calls and giving values, and only the first fault is reported.
class Graph : public std::enable_shared_from_this<Graph> {
 public:
  Graph();

  // The graph of the first value that has one. If none does, a new graph that has failed, and that
  // passes its fault on to any graph that its values reach.
  static std::shared_ptr<Graph> Of(const Values& values, Location where);

  void Fail(Location where, const auto&... why) {
    status_.Update(absl::InvalidArgumentError(absl::StrCat(LineOf(where), ": ", why...)));
  }

  // Checks that the current scope may use the value. If not, it fails and gives a stand-in.
  Id Use(const Value& value, Location where);
  Ids Use(const Values& values, Location where);
  Value ValueOf(Id id);
  Values ValuesOf(const Ids& ids);
  DType DTypeOf(const Value& value, Location where) { return tensor(Use(value, where)).dtype; }
  std::vector<DType> DTypesOf(const Ids& ids) const;

  // A tensor of the main graph that no node makes.
  Value AddInput(const std::string& name, TensorInfo info, Location where);
  Value AddInitializer(const Tensor& tensor);
  void SetName(Id id, const std::string& name, Location where);

  // These add to the current scope.
  Values AddNode(Operator op, const Values& inputs, const std::vector<DType>& results,
                 Location where);
  // One result, by default of the dtype of the first input.
  Value Apply(Operator op, const Values& inputs, Location where, std::optional<DType> result = {});
  Value Constant(const Tensor& tensor, Location where);
  // The operand's value, or its number as a scalar of this dtype.
  Value Resolve(const Operand& operand, DType dtype, Location where);

  // Records `body`, on new inputs of these dtypes, as a scope inside the current one.
  Scope& Record(const std::vector<DType>& inputs, const std::function<Values(const Values&)>& body,
                Location where);
  // Reopens a scope that was just recorded, to give it more outputs.
  void Extend(Scope& scope, const std::function<Values()>& more_outputs, Location where);

  const absl::Status& status() const { return status_; }
  Scope& main() { return *scopes_.front(); }
  const Scope& main() const { return *scopes_.front(); }
  const Scope& current() const { return *current_; }
  TensorInfo& tensor(Id id) { return tensors_[id]; }
  const TensorInfo& tensor(Id id) const { return tensors_[id]; }
  const std::map<Id, Tensor>& initializers() const { return initializers_; }
  std::vector<Function>& functions() { return functions_; }
  const std::vector<Function>& functions() const { return functions_; }
  std::string NameOf(Id id) const;

 private:
  Id AddTensor(TensorInfo info);

  absl::Status status_;
  std::vector<std::unique_ptr<Scope>> scopes_;
  Scope* current_;
  std::vector<TensorInfo> tensors_;
  std::map<Id, Tensor> initializers_;
  std::vector<Function> functions_;  // Each after those that it calls.
  std::set<std::string> names_;
};

// The bytes of a .onnx file, for a graph without a fault.
absl::StatusOr<std::string> WriteOnnx(const Graph& graph);

}  // namespace gradwire::client::internal
