#include "gradwire/control.h"

#include "absl/strings/str_join.h"
#include "client/cpp/src/builder/graph.h"

namespace gradwire::client {
namespace {

using internal::Graph;
using internal::Id;
using internal::Ids;
using internal::Scope;

using DTypes = std::vector<DType>;
using Predicate = std::function<Value(const Value& i, const Values& state)>;
using Step = std::function<Values(const Value& i, const Values& state)>;

template <typename T>
std::vector<T> Join(std::vector<T> first, const std::vector<T>& second) {
  first.append_range(second);
  return first;
}

std::string Text(const DTypes& dtypes) {
  const auto name = [](std::string* text, DType dtype) { absl::StrAppend(text, NameOf(dtype)); };
  return absl::StrCat("(", absl::StrJoin(dtypes, ", ", name), ")");
}

void Expect(Graph& graph, absl::string_view what, const DTypes& expected, const Ids& got,
            Location where) {
  if (graph.DTypesOf(got) == expected) return;
  graph.Fail(where, "expected ", what, " to be ", Text(expected), ", got ",
             Text(graph.DTypesOf(got)));
}

Value AsCondition(Graph& graph, const Value& condition, Location where) {
  Expect(graph, "the condition", {DType::kBool}, {graph.Use(condition, where)}, where);
  return AsScalar(condition, where);
}

// What a call gives when one of its lambdas is null.
Values NoLambda(Graph& graph, Values results, Location where) {
  graph.Fail(where, "expected a lambda, got null");
  return results;
}

// ONNX's Loop, for `trips` trips or as long as `goes_on` holds. Both lambdas get the number of
// trips made so far, and `goes_on` may be null.
Values Loop(Graph& graph, const std::optional<Value>& trips, const Predicate& goes_on,
            const Step& body, const Values& initial, Location where) {
  if (initial.empty()) graph.Fail(where, "a loop needs at least one value as its state");
  const DTypes state = graph.DTypesOf(graph.Use(initial, where));
  const auto condition = [&](const Value& done, const Values& values) {
    return goes_on ? AsCondition(graph, goes_on(done, values), where)
                   : graph.Constant(Tensor::Scalar(true), where);
  };
  const Value enters = condition(graph.Constant(Tensor::Scalar<int64_t>(0), where), initial);

  const auto trip = [&](const Values& inputs) {
    Values next = body(inputs[0], {inputs.begin() + 2, inputs.end()});
    Expect(graph, "the body's results", state, graph.Use(next, where), where);
    next.resize(state.size());  // So that `goes_on` can index it even then.
    return Join({goes_on ? condition(Add({inputs[0], where}, 1), next) : inputs[1]}, next);
  };
  const Scope& scope = graph.Record(Join({DType::kInt64, DType::kBool}, state), trip, where);
  graph.tensor(scope.inputs[0]).shape.emplace();
  graph.tensor(scope.inputs[1]).shape.emplace();

  const Value limit = trips ? *trips : graph.ValueOf(internal::kOmitted);
  return graph.AddNode({"Loop", {{"body", &scope}}}, Join({limit, enters}, initial), state, where);
}

// The form for several values of a lambda whose last parameter is one value. Null stays null.
template <typename Result>
std::function<Result(const Values&)> OnFirst(const std::function<Value(const Value&)>& lambda) {
  if (!lambda) return nullptr;
  return [&lambda](const Values& values) { return Result{lambda(values.front())}; };
}

template <typename Result>
std::function<Result(const Value&, const Values&)> OnFirst(
    const std::function<Value(const Value&, const Value&)>& lambda) {
  if (!lambda) return nullptr;
  return
      [&lambda](const Value& i, const Values& state) { return Result{lambda(i, state.front())}; };
}

}  // namespace

Values IfCond(const Value& condition, const std::function<Values()>& if_true,
              const std::function<Values()>& if_false, Location where) {
  const std::shared_ptr<Graph> graph = Graph::Of({condition}, where);
  if (!if_true || !if_false) return NoLambda(*graph, {condition}, where);
  const Value scalar = AsCondition(*graph, condition, where);
  const Scope& first = graph->Record({}, [&](const Values&) { return if_true(); }, where);
  const Scope& second = graph->Record({}, [&](const Values&) { return if_false(); }, where);
  const DTypes results = graph->DTypesOf(first.outputs);
  Expect(*graph, "the second branch's results, like the first's,", results, second.outputs, where);
  if (results.empty()) graph->Fail(where, "the branches have no results");
  // After a fault, the caller may index as far as either branch goes.
  const Ids& longer = first.outputs.size() < second.outputs.size() ? second.outputs : first.outputs;
  return graph->AddNode({"If", {{"then_branch", &first}, {"else_branch", &second}}}, {scalar},
                        graph->DTypesOf(longer), where);
}

Values WhileLoop(const std::function<Value(const Values&)>& condition,
                 const std::function<Values(const Values&)>& body, const Values& initial,
                 Location where) {
  const std::shared_ptr<Graph> graph = Graph::Of(initial, where);
  if (!condition || !body) return NoLambda(*graph, initial, where);
  return Loop(
      *graph, std::nullopt, [&](const Value&, const Values& state) { return condition(state); },
      [&](const Value&, const Values& state) { return body(state); }, initial, where);
}

Values LoopWithConditions(const Operand& start, const Operand& maximum, const Predicate& condition,
                          const Step& body, const Values& initial, Location where) {
  const std::shared_ptr<Graph> graph = Graph::Of(initial, where);
  if (!body) return NoLambda(*graph, initial, where);
  const Value first = AsScalar(graph->Resolve(start, DType::kInt64, where), where);
  const Value end = AsScalar(graph->Resolve(maximum, DType::kInt64, where), where);
  Expect(*graph, "the start and the maximum", {DType::kInt64, DType::kInt64},
         graph->Use({first, end}, where), where);
  const Value trips = Max({Sub({end, where}, first), where}, 0);
  const auto counter = [&](const Value& done) { return Add({first, where}, done); };

  // As with &&, the condition is not computed at the maximum, where it might index out of range.
  const Predicate guarded = [&](const Value& done, const Values& state) {
    const Value in_range = Operand(done, where) < trips;
    return IfCond(
        in_range, [&] { return AsCondition(*graph, condition(counter(done), state), where); },
        [&] { return Value(in_range); }, where);
  };
  return Loop(
      *graph, trips, condition ? guarded : nullptr,
      [&](const Value& done, const Values& state) { return body(counter(done), state); }, initial,
      where);
}

Values Invoke(const std::function<Values(const Values&)>& function, const Values& arguments,
              const std::function<Values(const Values&, const Values&)>& backward, Location where) {
  const std::shared_ptr<Graph> graph = Graph::Of(arguments, where);
  if (!function) return NoLambda(*graph, arguments, where);
  const DTypes parameters = graph->DTypesOf(graph->Use(arguments, where));
  Scope& body = graph->Record(parameters, function, where);
  const DTypes results = graph->DTypesOf(body.outputs);
  if (results.empty()) graph->Fail(where, "the function has no results");

  Scope* rule = nullptr;
  if (backward) {
    const auto record = [&](const Values& inputs) {
      const auto cotangents = inputs.begin() + std::ssize(parameters);
      return backward({inputs.begin(), cotangents}, {cotangents, inputs.end()});
    };
    rule = &graph->Record(Join(parameters, results), record, where);
    Expect(*graph, "the backward lambda's results, like the arguments,", parameters, rule->outputs,
           where);
    body.captures.insert(rule->captures.begin(), rule->captures.end());
  }

  // An ONNX function sees nothing around it, so what was captured goes in after the arguments.
  const Ids captured(body.captures.begin(), body.captures.end());
  body.inputs = Join(body.inputs, captured);
  const std::string name = absl::StrCat("Function", graph->functions().size());
  graph->functions().push_back({name, &body});
  if (rule != nullptr) {
    rule->inputs.insert(rule->inputs.begin() + std::ssize(parameters), captured.begin(),
                        captured.end());
    for (const Id id : captured) {
      graph->Extend(*rule, [&] { return Values{ZerosLike(graph->ValueOf(id), where)}; }, where);
    }
    graph->functions().push_back({name + "_backward", rule});
  }
  return graph->AddNode({.type = name, .domain = internal::kFunctionDomain},
                        Join(arguments, graph->ValuesOf(captured)), results, where);
}

// ---- The forms for one value ----

Value IfCond(const Value& condition, const std::function<Value()>& if_true,
             const std::function<Value()>& if_false, Location where) {
  const auto several = [](const std::function<Value()>& branch) -> std::function<Values()> {
    if (!branch) return nullptr;
    return [&branch] { return Values{branch()}; };
  };
  return IfCond(condition, several(if_true), several(if_false), where).front();
}

Value WhileLoop(const std::function<Value(const Value&)>& condition,
                const std::function<Value(const Value&)>& body, const Value& initial,
                Location where) {
  return WhileLoop(OnFirst<Value>(condition), OnFirst<Values>(body), Values{initial}, where)
      .front();
}

Value LoopWithConditions(const Operand& start, const Operand& maximum,
                         const std::function<Value(const Value&, const Value&)>& condition,
                         const std::function<Value(const Value&, const Value&)>& body,
                         const Value& initial, Location where) {
  return LoopWithConditions(start, maximum, OnFirst<Value>(condition), OnFirst<Values>(body),
                            Values{initial}, where)
      .front();
}

Value Invoke(const std::function<Value(const Value&)>& function, const Value& argument,
             const std::function<Value(const Value&, const Value&)>& backward, Location where) {
  std::function<Values(const Values&, const Values&)> rule;
  if (backward) {
    rule = [&](const Values& arguments, const Values& cotangents) {
      return Values{backward(arguments.front(), cotangents.front())};
    };
  }
  return Invoke(OnFirst<Values>(function), Values{argument}, rule, where).front();
}

}  // namespace gradwire::client
