#include "gradwire/ops.h"

#include <set>

#include "client/cpp/src/builder/graph.h"

namespace gradwire::client {
namespace {

using internal::Graph;
using internal::Id;
using internal::Ids;
using internal::Operator;

Operator Own(std::string type) {
  return {.type = std::move(type), .domain = internal::kGradwireDomain};
}

Value Apply(Operator op, const Values& inputs, Location where, std::optional<DType> result = {}) {
  return Graph::Of(inputs, where)->Apply(std::move(op), inputs, where, result);
}

DType DTypeOfValue(const Value& x, Location where) {
  return Graph::Of({x}, where)->DTypeOf(x, where);
}

// The operands as values, where numbers take the dtype of the first value.
Values Resolve(const std::vector<Operand>& operands, Location where) {
  Values values;
  for (const Operand& operand : operands) {
    if (const auto* value = std::get_if<Value>(&operand.content)) values.push_back(*value);
  }
  const std::shared_ptr<Graph> graph = Graph::Of(values, where);
  const DType dtype = graph->DTypeOf(values.empty() ? Value() : values.front(), where);
  values.clear();
  for (const Operand& operand : operands) values.push_back(graph->Resolve(operand, dtype, where));
  return values;
}

Value ElementWise(Operator op, const std::vector<Operand>& operands,
                  std::optional<DType> result = {}) {
  const Location where = operands.front().where;
  return Apply(std::move(op), Resolve(operands, where), where, result);
}

// `sizes` as a value of the graph of x.
Value SizesFor(const Value& x, const Sizes& sizes, Location where) {
  if (const auto* value = std::get_if<Value>(&sizes.content)) return *value;
  const Tensor written = Tensor::Vector<int64_t>(std::get<Shape>(sizes.content));
  return Graph::Of({x}, where)->Constant(written, where);
}

Value WithSizes(Operator op, const Value& x, const Sizes& sizes, Location where) {
  return Apply(std::move(op), {x, SizesFor(x, sizes, where)}, where);
}

Value IndexFor(const Value& x, const Operand& index) {
  return Graph::Of({x}, index.where)->Resolve(index, DType::kInt64, index.where);
}

Operator DroppingAxes(std::string reduction) {
  return {std::move(reduction), {{"keepdims", int64_t{0}}}};
}

// What y is computed from besides `xs`: inputs, weights and the values of outer scopes.
Ids OtherSources(const Graph& graph, Id y, const Ids& xs) {
  Ids sources;
  std::set<Id> seen(xs.begin(), xs.end());
  seen.insert(internal::kOmitted);
  for (Ids pending = {y}; !pending.empty();) {
    const Id id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second) continue;
    const internal::TensorInfo& info = graph.tensor(id);
    if (info.scope != &graph.current() || !info.node) {
      sources.push_back(id);
      continue;
    }
    const internal::Node& node = info.scope->nodes[*info.node];
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    for (const auto& [name, attribute] : node.op.attributes) {
      if (const auto* body = std::get_if<const internal::Scope*>(&attribute)) {
        pending.insert(pending.end(), (*body)->captures.begin(), (*body)->captures.end());
      }
    }
  }
  return sources;
}

}  // namespace

// ---- Element-wise ----

Value Add(const Operand& a, const Operand& b) { return ElementWise({"Add"}, {a, b}); }
Value Sub(const Operand& a, const Operand& b) { return ElementWise({"Sub"}, {a, b}); }
Value Mul(const Operand& a, const Operand& b) { return ElementWise({"Mul"}, {a, b}); }
Value Div(const Operand& a, const Operand& b) { return ElementWise({"Div"}, {a, b}); }
Value Min(const Operand& a, const Operand& b) { return ElementWise({"Min"}, {a, b}); }
Value Max(const Operand& a, const Operand& b) { return ElementWise({"Max"}, {a, b}); }
Value Pow(const Operand& base, const Operand& exponent) {
  return ElementWise({"Pow"}, {base, exponent});
}
Value Add(const Values& terms, Location where) { return Apply({"Sum"}, terms, where); }

Value Neg(const Value& x, Location where) { return Apply({"Neg"}, {x}, where); }
Value Exp(const Value& x, Location where) { return Apply({"Exp"}, {x}, where); }
Value Log(const Value& x, Location where) { return Apply({"Log"}, {x}, where); }
Value Log1p(const Value& x, Location where) { return Apply(Own("Log1p"), {x}, where); }
Value Sin(const Value& x, Location where) { return Apply({"Sin"}, {x}, where); }
Value Cos(const Value& x, Location where) { return Apply({"Cos"}, {x}, where); }
Value Tanh(const Value& x, Location where) { return Apply({"Tanh"}, {x}, where); }
Value Sigmoid(const Value& x, Location where) { return Apply({"Sigmoid"}, {x}, where); }
Value Reciprocal(const Value& x, Location where) { return Apply({"Reciprocal"}, {x}, where); }
Value Sqrt(const Value& x, Location where) { return Apply({"Sqrt"}, {x}, where); }
Value Abs(const Value& x, Location where) { return Apply({"Abs"}, {x}, where); }
Value Sign(const Value& x, Location where) { return Apply({"Sign"}, {x}, where); }
Value Relu(const Value& x, Location where) { return Apply({"Relu"}, {x}, where); }
Value Identity(const Value& x, Location where) { return Apply({"Identity"}, {x}, where); }

Value Cast(const Value& x, DType dtype, Location where) {
  return Apply({"Cast", {{"to", static_cast<int64_t>(dtype)}}}, {x}, where, dtype);
}

Value GeneralRelu(const Operand& x, const Operand& leak, const Operand& sub,
                  const std::optional<Operand>& maxv) {
  std::vector<Operand> operands = {x, leak, sub};
  if (maxv) operands.push_back(*maxv);
  return ElementWise(Own("GeneralRelu"), operands);
}

Value Swish(const Operand& x, const Operand& beta) { return ElementWise(Own("Swish"), {x, beta}); }

Value Select(const Value& condition, const Operand& if_true, const Operand& if_false) {
  const Location where = if_true.where;
  const Values choices = Resolve({if_true, if_false}, where);
  return Apply({"Where"}, {condition, choices[0], choices[1]}, where,
               DTypeOfValue(choices[0], where));
}

Value operator-(const Operand& x) { return ElementWise({"Neg"}, {x}); }

Value operator<(const Operand& a, const Operand& b) {
  return ElementWise({"Less"}, {a, b}, DType::kBool);
}
Value operator<=(const Operand& a, const Operand& b) {
  return ElementWise({"LessOrEqual"}, {a, b}, DType::kBool);
}
Value operator>(const Operand& a, const Operand& b) {
  return ElementWise({"Greater"}, {a, b}, DType::kBool);
}
Value operator>=(const Operand& a, const Operand& b) {
  return ElementWise({"GreaterOrEqual"}, {a, b}, DType::kBool);
}
Value operator==(const Operand& a, const Operand& b) {
  return ElementWise({"Equal"}, {a, b}, DType::kBool);
}
Value operator!=(const Operand& a, const Operand& b) { return !Operand(a == b, a.where); }
Value operator&&(const Operand& a, const Operand& b) { return ElementWise({"And"}, {a, b}); }
Value operator||(const Operand& a, const Operand& b) { return ElementWise({"Or"}, {a, b}); }
Value operator!(const Operand& x) { return ElementWise({"Not"}, {x}); }

// ---- Shapes ----

Value ShapeOf(const Value& x, Location where) {
  return Apply({"Shape"}, {x}, where, DType::kInt64);
}

Value ZerosLike(const Value& x, Location where) { return FillLike(x, {0, where}); }
Value OnesLike(const Value& x, Location where) { return FillLike(x, {1, where}); }

Value FillLike(const Value& x, const Operand& fill) {
  const Location where = fill.where;
  const Value scalar = AsScalar(Resolve({x, fill}, where).back(), where);
  return TileToShape(Cast(scalar, DTypeOfValue(x, where), where), ShapeOf(x, where), where);
}

Value Reshape(const Value& x, const Sizes& shape, Location where) {
  return WithSizes({"Reshape", {{"allowzero", int64_t{1}}}}, x, shape, where);
}

Value Flatten(const Value& x, Location where) { return Reshape(x, {-1}, where); }
Value AsScalar(const Value& x, Location where) { return Reshape(x, {}, where); }

Value Index(const Value& x, const Operand& indices, int64_t axis) {
  return Apply({"Gather", {{"axis", axis}}}, {x, IndexFor(x, indices)}, indices.where);
}

Value Slice(const Value& x, const Operand& start, const Operand& end, int64_t axis, int64_t step) {
  const Location where = start.where;
  return Apply({"Slice"},
               {x, Flatten(IndexFor(x, start), where), Flatten(IndexFor(x, end), where),
                SizesFor(x, {axis}, where), SizesFor(x, {step}, where)},
               where);
}

Value Concat(const Values& parts, int64_t axis, Location where) {
  return Apply({"Concat", {{"axis", axis}}}, parts, where);
}

Value TileToShape(const Value& x, const Sizes& shape, Location where) {
  return WithSizes({"Expand"}, x, shape, where);
}

Value Tile(const Value& x, const Sizes& repeats, Location where) {
  return WithSizes({"Tile"}, x, repeats, where);
}

// ---- Reductions to a shape ----

Value SumToShape(const Value& x, const Sizes& shape, Location where) {
  return WithSizes(Own("SumToShape"), x, shape, where);
}

Value MaxToShape(const Value& x, const Sizes& shape, Location where) {
  return WithSizes(Own("MaxToShape"), x, shape, where);
}

Value ArgMaxMask(const Value& x, const Sizes& shape, Location where) {
  const Value is_max = Operand(x, where) == MaxToShape(x, shape, where);
  const Value ones = Cast(is_max, DTypeOfValue(x, where), where);
  return Div({ones, where}, SumToShape(ones, shape, where));
}

Value SoftmaxToShape(const Value& x, const Sizes& shape, Location where) {
  // The result does not depend on the shift, which only keeps Exp from overflowing.
  const Value shift = StopGradient(MaxToShape(x, shape, where), where);
  const Value powers = Exp(Sub({x, where}, shift), where);
  return Div({powers, where}, SumToShape(powers, shape, where));
}

// ---- Algebra ----

Value Scale(const Operand& factor, const Value& x) {
  const Location where = factor.where;
  return Mul({AsScalar(Resolve({factor, x}, where).front(), where), where}, x);
}

Value Sum(const Value& x, Location where) { return Apply(DroppingAxes("ReduceSum"), {x}, where); }

Value SquaredNorm(const Value& x, Location where) {
  return Apply(DroppingAxes("ReduceSumSquare"), {x}, where);
}

Value Dot(const Value& a, const Value& b, Location where) {
  return MatMul(Flatten(a, where), Flatten(b, where), {}, where);
}

Value Inner(const Value& a, const Value& b, Location where) {
  return WithSizes(DroppingAxes("ReduceSum"), Mul({a, where}, b), {-1}, where);
}

Value MatMul(const Value& a, const Value& b, MatMulOptions options, Location where) {
  if (!options.transpose_a && !options.transpose_b) return Apply({"MatMul"}, {a, b}, where);
  return Apply(
      {"Gemm",
       {{"transA", int64_t{options.transpose_a}}, {"transB", int64_t{options.transpose_b}}}},
      {a, b}, where);
}

Value Transpose(const Value& x, const std::vector<int64_t>& permutation, Location where) {
  Operator op{"Transpose"};
  if (!permutation.empty()) op.attributes.emplace("perm", permutation);
  return Apply(std::move(op), {x}, where);
}

// ---- Derivatives ----

Value StopGradient(const Value& x, Location where) {
  return Apply(Own("StopGradient"), {x}, where);
}

Value Gradient(const Value& y, const Value& x, Location where) {
  return Gradients(y, {x}, where).front();
}

Values Gradients(const Value& y, const Values& xs, Location where) {
  const std::shared_ptr<Graph> graph = Graph::Of({y}, where);
  const Id of = graph->Use(y, where);
  const Ids wrt = graph->Use(xs, where);
  if (wrt.empty() || std::set(wrt.begin(), wrt.end()).size() != wrt.size()) {
    graph->Fail(where, "expected one or more different values to differentiate for");
  }
  const auto check_is_own = [&](Id id) {
    if (graph->tensor(id).scope == &graph->current()) return;
    graph->Fail(where, "a Gradient inside a lambda takes only that lambda's own values; ",
                "compute y there, from an Identity of x");
  };
  check_is_own(of);
  for (const Id id : wrt) check_is_own(id);

  const Ids others = OtherSources(*graph, of, wrt);
  Operator op{.type = "Gradient",
              .attributes = {{"y", internal::TensorName{of}}, {"xs", internal::TensorNames{wrt}}},
              .domain = internal::kTrainingDomain};
  if (!others.empty()) op.attributes.emplace("zs", internal::TensorNames{others});
  Values inputs = xs;
  for (const Id id : others) inputs.push_back(graph->ValueOf(id));
  return graph->AddNode(std::move(op), inputs, graph->DTypesOf(wrt), where);
}

}  // namespace gradwire::client
