#include "engine/runtime/engine.h"

#include "engine/runtime/binding.h"
#include "engine/runtime/feed.h"
#include "engine/runtime/gradient_call.h"
#include "engine/runtime/run_route.h"
#include "engine/runtime/runtime.h"
#include "engine/runtime/staging_level.h"

namespace gradwire {
namespace {

using GraphPointer = std::shared_ptr<const Graph>;
using Inputs = absl::Span<const NamedTensor>;
using Tensors = absl::InlinedVector<const Tensor*, 32>;

// About what handing a call to another thread and back costs several times over.
constexpr double kQuickNanoseconds = 50'000;

absl::StatusOr<CallDefinition> DefineEvaluate(const GraphPointer& graph,
                                              absl::Span<const absl::string_view> outputs) {
  GW_ASSIGN_OR_RETURN(std::vector<TensorId> targets, ResolveOutputs(*graph, outputs));
  Route route = FindRoute(*graph, std::move(targets));
  CallDefinition definition{.sources = route.sources, .is_evaluate = true};
  for (const TensorId id : route.targets) definition.results.push_back(graph->tensor(id).name);
  definition.body = [graph, route = std::move(route)](Level& level, VarSpan sources) {
    return RunRoute(level, *graph, route, sources);
  };
  return definition;
}

// One call on its way through the plan cache.
struct Call {
  // All that it needs besides its data, found with one look-up.
  struct Prepared {
    std::shared_ptr<const Plan> plan;
    std::vector<Binding> sources;
    std::vector<std::string> results;
  };

  using Define = absl::FunctionRef<absl::StatusOr<CallDefinition>(const GraphPointer&)>;

  Runtime& runtime;
  const Model& model;
  Inputs inputs;
  absl::Span<const Tensor* const> extras;  // The arguments that come after the sources.
  const CallOptions& options;

  Tensors Arguments(const std::vector<Binding>& sources) const {
    Tensors arguments;
    for (const Binding source : sources) arguments.push_back(&source.Of(model, inputs));
    arguments.insert(arguments.end(), extras.begin(), extras.end());
    return arguments;
  }

  absl::StatusOr<Prepared> Prepare(Define define) const {
    GW_ASSIGN_OR_RETURN(const Model fed, WithFedTensors(model, inputs, runtime.cache()));
    const Graph& graph = *fed.graph;
    GW_ASSIGN_OR_RETURN(CallDefinition definition, define(fed.graph));
    GW_ASSIGN_OR_RETURN(std::vector<Binding> sources, Bind(graph, inputs, definition.sources));
    Computation computation{.body = std::move(definition.body),
                            .owner = model.graph->id(),
                            .body_bytes = RouteFootprint(graph),
                            .is_evaluate = definition.is_evaluate};
    for (const Tensor* argument : Arguments(sources))
      computation.argument_types.push_back(argument->type());
    GW_ASSIGN_OR_RETURN(auto plan, runtime.Prepare(std::move(computation), options.stop));
    return Prepared{std::move(plan), std::move(sources), std::move(definition.results)};
  }

  // `key` holds what the call asks for, and gains the types of what it brings.
  absl::StatusOr<std::vector<NamedTensor>> Run(CacheKey& key, Define define) const {
    key.Add(std::ssize(inputs));
    for (const auto& [name, tensor] : inputs) {
      key.Add(name);
      key.Add(tensor.type());
    }
    for (const Tensor* extra : extras) key.Add(extra->type());
    std::shared_ptr<const Prepared> call = runtime.cache().Find<Prepared>(key);
    if (options.only_if_quick &&
        (call == nullptr || call->plan->cost().nanoseconds > kQuickNanoseconds)) {
      return NotQuick();
    }
    if (call == nullptr) {
      GW_ASSIGN_OR_RETURN(Prepared prepared, Prepare(define));
      call = std::make_shared<const Prepared>(std::move(prepared));
      runtime.cache().Insert(key, model.graph->id(), call, call->plan->Footprint());
    }

    absl::InlinedVector<Tensor, 4> outputs(call->results.size());
    GW_RETURN_IF_ERROR(
        call->plan->Run(Arguments(call->sources), absl::MakeSpan(outputs), options.stop));
    std::vector<NamedTensor> results;
    results.reserve(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i)
      results.push_back({call->results[i], std::move(outputs[i])});
    return results;
  }
};

// NeedsData if the type of one of them depends on data that the call does not bring.
absl::StatusOr<std::vector<TensorType>> InferTypes(Runtime& runtime, const Model& model,
                                                   Inputs inputs,
                                                   absl::Span<const absl::string_view> outputs,
                                                   const std::stop_token& stop) {
  GW_ASSIGN_OR_RETURN(const Model fed, WithFedTensors(model, inputs, runtime.cache()));
  GW_ASSIGN_OR_RETURN(const CallDefinition definition, DefineEvaluate(fed.graph, outputs));
  GW_ASSIGN_OR_RETURN(const std::vector<Binding> sources,
                      Bind(*fed.graph, inputs, definition.sources));
  std::vector<TensorType> types;
  std::vector<Tensor> known;
  for (const Binding source : sources) {
    const Tensor& tensor = source.Of(model, inputs);
    types.push_back(tensor.type());
    known.push_back(source.is_weight || tensor.data() == nullptr ? Tensor() : tensor);
  }
  return StagingLevel::InferTypes(runtime.NewContext(model.graph->id(), stop), definition.body,
                                  types, known);
}

}  // namespace

absl::Status NotQuick() { return {absl::StatusCode::kUnavailable, ""}; }  // Needs no allocation.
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
  return Call{*runtime_, model, call.inputs, {}, options}.Run(
      key, [&](const GraphPointer& graph) { return DefineEvaluate(graph, call.outputs); });
}

absl::StatusOr<GradientResult> Engine::Gradient(const Model& model, const GradientCall& call,
                                                const CallOptions& options) {
  CacheKey key("gradient", model.graph->id(), call.of, static_cast<int>(call.kind),
               static_cast<int>(call.mode), std::ssize(call.wrt), std::ssize(call.tangents));
  for (const absl::string_view name : call.wrt) key.Add(name);
  Tensors extras;
  for (const auto& [name, tangent] : call.tangents) {
    key.Add(name);
    extras.push_back(&tangent);
  }
  if (call.cotangent) extras.push_back(&call.cotangent);
  const Call run{*runtime_, model, call.inputs, extras, options};
  GW_ASSIGN_OR_RETURN(
      std::vector<NamedTensor> results,
      run.Run(key, [&](const GraphPointer& graph) { return DefineGradient(graph, call); }));
  NamedTensor value = std::move(results.front());
  results.erase(results.begin());
  return GradientResult{std::move(value), std::move(results)};
}

absl::StatusOr<std::vector<TensorSpec>> Engine::InferShapes(const Model& model,
                                                            const EvaluateCall& call,
                                                            const std::stop_token& stop) {
  const Graph& graph = *model.graph;
  GW_ASSIGN_OR_RETURN(const std::vector<TensorId> targets, ResolveOutputs(graph, call.outputs));
  const auto all = InferTypes(*runtime_, model, call.inputs, call.outputs, stop);
  if (!all.ok() && !IsNeedsData(all.status())) return all.status();
  std::vector<TensorSpec> specs;
  for (const TensorId target : targets) {
    const std::string& name = graph.tensor(target).name;
    if (all.ok()) {
      specs.push_back(SpecOf(name, (*all)[specs.size()]));
      continue;
    }
    const auto one = InferTypes(*runtime_, model, call.inputs, {name}, stop);
    if (!one.ok() && !IsNeedsData(one.status())) return one.status();
    const auto declared = std::ranges::find(graph.outputs(), name, &TensorSpec::name);
    if (!one.ok() && declared == graph.outputs().end()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the shape of '", name, "' depends on the data"));
    }
    specs.push_back(one.ok() ? SpecOf(name, one->front()) : *declared);
  }
  return specs;
}

absl::Status Engine::Rehearse(const Model& model, const std::stop_token& stop) {
  std::vector<NamedTensor> inputs;
  for (const TensorSpec& spec : model.graph->inputs()) {
    TensorType type{spec.dtype};
    for (const DimSpec& dim : spec.shape.value_or(std::vector<DimSpec>())) {
      type.shape.push_back(dim.size == DimSpec::kAny ? 1 : dim.size);
    }
    GW_ASSIGN_OR_RETURN(Tensor placeholder, Tensor::Placeholder(std::move(type)));
    inputs.push_back({spec.name, std::move(placeholder)});
  }
  return Call{*runtime_, model, inputs, {}, {stop}}
      .Prepare([](const GraphPointer& graph) { return DefineEvaluate(graph, {}); })
      .status();
}

void Engine::Forget(const Graph& graph) {
  runtime_->cache().EraseOwnedBy(graph.id());
  if (graph.training().graph != nullptr) Forget(*graph.training().graph);
}

EngineInfo Engine::info() const { return runtime_->info(); }
PlanCacheStats Engine::plan_cache_stats() const { return runtime_->cache().stats(); }

}  // namespace gradwire
