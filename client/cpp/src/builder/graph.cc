#include "client/cpp/src/builder/graph.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"

namespace gradwire::client::internal {
namespace {

constexpr char kReservedPrefix[] = "__";

absl::StatusOr<Tensor> ScalarOf(DType dtype, auto number) {
  // Only the 64-bit integers hold numbers that a double does not.
  if constexpr (std::is_integral_v<decltype(number)>) {
    if (dtype == DType::kInt64 && std::in_range<int64_t>(number)) {
      return Tensor::Scalar(static_cast<int64_t>(number));
    }
    if (dtype == DType::kUint64 && std::in_range<uint64_t>(number)) {
      return Tensor::Scalar(static_cast<uint64_t>(number));
    }
  }
  return Tensor::FromDoubles(dtype, {}, {static_cast<double>(number)});
}

}  // namespace

std::string LineOf(Location where) {
  const absl::string_view path = where.file_name();
  return absl::StrCat(path.substr(path.rfind('/') + 1), ":", where.line());
}

Graph::Graph() : current_(scopes_.emplace_back(std::make_unique<Scope>()).get()) {
  AddTensor({.scope = current_});  // kOmitted
}

std::shared_ptr<Graph> Graph::Of(const Values& values, Location where) {
  for (const Value& value : values) {
    if (value.graph_ != nullptr) return value.graph_;
  }
  auto graph = std::make_shared<Graph>();
  graph->Fail(where, "expected a value of a graph among the operands, got none");
  return graph;
}

Id Graph::Use(const Value& value, Location where) {
  if (value.graph_ == nullptr) {
    Fail(where, "a value is used before anything is assigned to it");
    return kOmitted;
  }
  if (value.graph_.get() != this) {
    // Which of the two was meant is unknown, so both fail.
    value.graph_->Fail(where, "values of two different builders are used together");
    status_.Update(value.graph_->status_);
    return kOmitted;
  }
  if (value.id_ == kOmitted) return kOmitted;
  const TensorInfo& info = tensor(value.id_);
  if (!info.scope->open) {
    Fail(where, "a value",
         info.node ? absl::StrCat(" from ", LineOf(info.scope->nodes[*info.node].where)) : "",
         " is used outside the lambda that it belongs to; return it from there instead");
    return kOmitted;
  }
  // The open scopes are the current one and those around it.
  for (Scope* scope = current_; scope != info.scope; scope = scope->parent) {
    scope->captures.insert(value.id_);
  }
  return value.id_;
}

Ids Graph::Use(const Values& values, Location where) {
  Ids ids;
  ids.reserve(values.size());
  for (const Value& value : values) ids.push_back(Use(value, where));
  return ids;
}

Value Graph::ValueOf(Id id) {
  Value value;
  value.graph_ = shared_from_this();
  value.id_ = id;
  return value;
}

Values Graph::ValuesOf(const Ids& ids) {
  Values values;
  values.reserve(ids.size());
  for (const Id id : ids) values.push_back(ValueOf(id));
  return values;
}

std::vector<DType> Graph::DTypesOf(const Ids& ids) const {
  std::vector<DType> dtypes;
  dtypes.reserve(ids.size());
  for (const Id id : ids) dtypes.push_back(tensor(id).dtype);
  return dtypes;
}

Id Graph::AddTensor(TensorInfo info) {
  tensors_.push_back(std::move(info));
  return static_cast<Id>(tensors_.size() - 1);
}

Value Graph::AddInput(const std::string& name, TensorInfo info, Location where) {
  info.scope = &main();
  const Id id = main().inputs.emplace_back(AddTensor(std::move(info)));
  SetName(id, name, where);
  return ValueOf(id);
}

Value Graph::AddInitializer(const Tensor& tensor) {
  const Id id = AddTensor({.dtype = tensor.dtype(), .scope = &main()});
  initializers_.emplace(id, tensor);
  return ValueOf(id);
}

void Graph::SetName(Id id, const std::string& name, Location where) {
  if (name.empty() || absl::StartsWith(name, kReservedPrefix)) {
    Fail(where, "a name may not be empty or start with '", kReservedPrefix, "', got '", name, "'");
  } else if (!names_.insert(name).second) {
    Fail(where, "the name '", name, "' is taken");
  }
  tensor(id).name = name;
}

std::string Graph::NameOf(Id id) const {
  if (id == kOmitted) return "";
  return tensor(id).name.empty() ? absl::StrCat(kReservedPrefix, id) : tensor(id).name;
}

Values Graph::AddNode(Operator op, const Values& inputs, const std::vector<DType>& results,
                      Location where) {
  Node node{.op = std::move(op), .where = where, .inputs = Use(inputs, where)};
  for (const DType dtype : results) {
    node.outputs.push_back(
        AddTensor({.dtype = dtype, .scope = current_, .node = current_->nodes.size()}));
  }
  return ValuesOf(current_->nodes.emplace_back(std::move(node)).outputs);
}

Value Graph::Apply(Operator op, const Values& inputs, Location where, std::optional<DType> result) {
  if (!result) result = DTypeOf(inputs.empty() ? Value() : inputs.front(), where);
  return AddNode(std::move(op), inputs, {*result}, where).front();
}

Value Graph::Constant(const Tensor& tensor, Location where) {
  const char* attribute = tensor.coordinates() == nullptr ? "value" : "sparse_value";
  return Apply({"Constant", {{attribute, tensor}}}, {}, where, tensor.dtype());
}

Value Graph::Resolve(const Operand& operand, DType dtype, Location where) {
  return std::visit(
      [&]<typename T>(const T& content) {
        if constexpr (std::is_same_v<T, Value>) {
          return content;
        } else {
          const absl::StatusOr<Tensor> scalar = ScalarOf(dtype, content);
          if (!scalar.ok()) Fail(where, scalar.status().message());
          return Constant(scalar.value_or(Tensor()), where);
        }
      },
      operand.content);
}

Scope& Graph::Record(const std::vector<DType>& inputs,
                     const std::function<Values(const Values&)>& body, Location where) {
  Scope& scope = *scopes_.emplace_back(std::make_unique<Scope>(Scope{.parent = current_}));
  for (const DType dtype : inputs) {
    scope.inputs.push_back(AddTensor({.dtype = dtype, .scope = &scope}));
  }
  Extend(scope, [&] { return body(ValuesOf(scope.inputs)); }, where);
  return scope;
}

void Graph::Extend(Scope& scope, const std::function<Values()>& more_outputs, Location where) {
  scope.open = true;
  current_ = &scope;
  const absl::Cleanup close = [&] {  // The user's lambda may throw.
    scope.open = false;
    current_ = scope.parent;
  };
  // ONNX wants each output to be a tensor of its own, made by a node of the scope.
  for (const Value& output : more_outputs()) {
    scope.outputs.push_back(Use(Apply({"Identity"}, {output}, where), where));
  }
}

}  // namespace gradwire::client::internal
