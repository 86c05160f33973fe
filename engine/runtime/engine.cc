#include "engine/runtime/engine.h"

#include <algorithm>

#include "engine/runtime/binding.h"
#include "engine/runtime/run_route.h"
#include "engine/runtime/runtime.h"
#include "engine/runtime/tape.h"

namespace gradwire {
namespace {

using Kind = Graph::TensorInfo::Kind;
using Inputs = absl::Span<const NamedTensor>;

// About what handing a call to another thread and back costs several times over.
constexpr double kQuickNanoseconds = 50'000;

// All that a call needs besides its data, found with one look-up.
struct PreparedCall {
  std::shared_ptr<const Plan> plan;
  std::vector<Binding> arguments;  // A cotangent, if there is one, comes after them.
  std::vector<std::string> results;
};

absl::StatusOr<PreparedCall> Prepare(Runtime& runtime, const Model& model, Inputs inputs,
                                     absl::Span<const TensorId> sources, const Tensor& cotangent,
                                     Computation computation, std::vector<std::string> results) {
  GW_ASSIGN_OR_RETURN(std::vector<Binding> bindings, Bind(*model.graph, inputs, sources));
  for (const Binding binding : bindings) {
    computation.argument_types.push_back(binding.Of(model, inputs).type());
  }
  if (cotangent) computation.argument_types.push_back(cotangent.type());
  computation.owner = model.graph->id();
  GW_ASSIGN_OR_RETURN(auto plan, runtime.Prepare(std::move(computation)));
  return PreparedCall{std::move(plan), std::move(bindings), std::move(results)};
}

absl::StatusOr<PreparedCall> PrepareEvaluate(Runtime& runtime, const Model& model,
                                             const EvaluateCall& call) {
  const std::shared_ptr<const Graph>& graph = model.graph;
  std::vector<std::string> names(call.outputs.begin(), call.outputs.end());
  if (names.empty()) {
    for (const TensorSpec& output : graph->outputs()) names.push_back(output.name);
  }
  std::vector<TensorId> targets;
  for (const std::string& name : names) {
    GW_ASSIGN_OR_RETURN(targets.emplace_back(), graph->Resolve(name));
  }
  const Route route = FindRoute(*graph, std::move(targets));
  const auto body = [graph, route](Level& level, VarSpan sources) {
    return RunRoute(level, *graph, route, sources);
  };
  return Prepare(runtime, model, call.inputs, route.sources, {},
                 {.body = body, .is_static = route.IsStatic()}, std::move(names));
}

absl::StatusOr<TensorId> ResolveWrt(const Graph& graph, absl::string_view name) {
  GW_ASSIGN_OR_RETURN(const TensorId id, graph.Resolve(name));
  const Graph::TensorInfo& info = graph.tensor(id);
  if (info.kind != Kind::kInput && info.kind != Kind::kWeight) {
    return InvalidArgument("cannot differentiate with respect to '", name,
                           "', which is neither an input nor a weight");
  }
  const DType dtype = info.kind == Kind::kInput ? graph.inputs()[info.index].dtype
                                                : graph.weights()[info.index].type.dtype;
  if (IsFloat(dtype)) return id;
  return InvalidArgument("cannot differentiate with respect to '", name, "': it is ", Name(dtype),
                         ", and integer and bool tensors have no gradient");
}

// The value of the route's one target, then its gradient for each argument at `wrt`.
absl::StatusOr<Vars> ValueAndGradients(Level& level, const Graph& graph, const Route& route,
                                       Vars arguments, const Positions& wrt, Var cotangent) {
  Tape tape(&level);
  for (const int32_t position : wrt) arguments[position] = tape.Watch(arguments[position]);
  GW_ASSIGN_OR_RETURN(const Vars outputs, RunRoute(tape, graph, route, arguments));
  const std::string& name = graph.tensor(route.targets[0]).name;
  const TensorType& type = outputs[0].type();
  if (!IsFloat(type.dtype)) {
    return InvalidArgument("cannot differentiate '", name, "': it is ", Name(type.dtype),
                           ", and integer and bool tensors have no gradient");
  }
  if (!cotangent) {
    GW_ASSIGN_OR_RETURN(cotangent, level.Fill(type, 1));
  } else if (cotangent.type() != type) {
    return InvalidArgument("the cotangent must be ", ToString(type), " as '", name, "' is, not ",
                           ToString(cotangent.type()));
  }
  GW_ASSIGN_OR_RETURN(Vars results,
                      tape.Backward(outputs[0], std::move(cotangent), Pick(arguments, wrt)));
  results.insert(results.begin(), tape.Unwrap(outputs[0]));
  return results;
}

absl::StatusOr<PreparedCall> PrepareGradient(Runtime& runtime, const Model& model,
                                             const GradientCall& call) {
  const std::shared_ptr<const Graph>& graph = model.graph;
  if (call.of.empty() && graph->outputs().size() > 1) {
    return InvalidArgument("`of` must say which output to differentiate: ",
                           ListNames(graph->outputs()));
  }
  if (call.wrt.empty()) return InvalidArgument("`wrt` must name at least one input or weight");
  std::vector<std::string> names{call.of.empty() ? graph->outputs()[0].name : std::string(call.of)};
  GW_ASSIGN_OR_RETURN(const TensorId of, graph->Resolve(names[0]));
  const Route route = FindRoute(*graph, {of});

  // A tensor that `of` does not depend on is still an argument, for the shape of its zeros.
  std::vector<TensorId> sources = route.sources;
  Positions wrt;
  for (const absl::string_view name : call.wrt) {
    GW_ASSIGN_OR_RETURN(const TensorId id, ResolveWrt(*graph, name));
    const auto position = static_cast<int32_t>(std::ranges::find(sources, id) - sources.begin());
    if (std::ranges::count(wrt, position) != 0)
      return InvalidArgument("`wrt` names '", name, "' twice");
    if (position == std::ssize(sources)) sources.push_back(id);
    wrt.push_back(position);
    names.emplace_back(name);
  }
  const auto body = [graph, route, wrt, count = sources.size()](Level& level, VarSpan arguments) {
    return ValueAndGradients(level, *graph, route, {arguments.begin(), arguments.begin() + count},
                             wrt, arguments.size() > count ? arguments.back() : Var());
  };
  return Prepare(runtime, model, call.inputs, sources, call.cotangent,
                 {.body = body, .is_static = route.IsStatic()}, std::move(names));
}

absl::Status NotQuick() { return {absl::StatusCode::kUnavailable, ""}; }  // Needs no allocation.

// `key` holds what the call asks for, and gains what it brings.
template <typename Prepare>
absl::StatusOr<std::vector<NamedTensor>> RunCall(Runtime& runtime, const Model& model,
                                                 CacheKey& key, Inputs inputs,
                                                 const Tensor& cotangent,
                                                 const CallOptions& options,
                                                 const Prepare& prepare) {
  key.Add(std::ssize(inputs));
  for (const auto& [name, tensor] : inputs) {
    key.Add(name);
    key.Add(tensor.type());
  }
  if (cotangent) key.Add(cotangent.type());
  std::shared_ptr<const PreparedCall> call = runtime.cache().Find<PreparedCall>(key);
  if (options.only_if_quick &&
      (call == nullptr || call->plan->cost().nanoseconds > kQuickNanoseconds)) {
    return NotQuick();
  }
  if (call == nullptr) {
    GW_ASSIGN_OR_RETURN(PreparedCall prepared, prepare());
    call = std::make_shared<const PreparedCall>(std::move(prepared));
    runtime.cache().Insert(key, model.graph->id(), call, call->plan->Footprint());
  }

  absl::InlinedVector<const Tensor*, 32> arguments;
  for (const Binding binding : call->arguments) arguments.push_back(&binding.Of(model, inputs));
  if (cotangent) arguments.push_back(&cotangent);
  absl::InlinedVector<Tensor, 4> outputs(call->results.size());
  GW_RETURN_IF_ERROR(call->plan->Run(arguments, absl::MakeSpan(outputs), options.stop));
  std::vector<NamedTensor> results;
  results.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i)
    results.push_back({call->results[i], std::move(outputs[i])});
  return results;
}

}  // namespace

bool IsNotQuick(const absl::Status& status) { return status == NotQuick(); }

Engine::Engine(std::unique_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}
Engine::~Engine() = default;

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(const EngineOptions& options) {
  GW_ASSIGN_OR_RETURN(std::unique_ptr<Runtime> runtime, Runtime::Create(options));
  return std::unique_ptr<Engine>(new Engine(std::move(runtime)));
}

absl::StatusOr<std::vector<NamedTensor>> Engine::Evaluate(const Model& model,
                                                          const EvaluateCall& call,
                                                          const CallOptions& options) {
  CacheKey key("evaluate", model.graph->id(), std::ssize(call.outputs));
  for (const absl::string_view name : call.outputs) key.Add(name);
  return RunCall(*runtime_, model, key, call.inputs, {}, options,
                 [&] { return PrepareEvaluate(*runtime_, model, call); });
}

absl::StatusOr<GradientResult> Engine::Gradient(const Model& model, const GradientCall& call,
                                                const CallOptions& options) {
  CacheKey key("gradient", model.graph->id(), call.of, std::ssize(call.wrt));
  for (const absl::string_view name : call.wrt) key.Add(name);
  GW_ASSIGN_OR_RETURN(std::vector<NamedTensor> results,
                      RunCall(*runtime_, model, key, call.inputs, call.cotangent, options,
                              [&] { return PrepareGradient(*runtime_, model, call); }));
  NamedTensor value = std::move(results.front());
  results.erase(results.begin());
  return GradientResult{std::move(value), std::move(results)};
}

void Engine::Forget(const Graph& graph) { runtime_->cache().EraseOwnedBy(graph.id()); }
EngineInfo Engine::info() const { return runtime_->info(); }
PlanCacheStats Engine::plan_cache_stats() const { return runtime_->cache().stats(); }

}  // namespace gradwire
