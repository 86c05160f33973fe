#include "engine/runtime/kept_tape.h"

#include <mutex>

#include "engine/runtime/batch_level.h"
#include "engine/runtime/binding.h"
#include "engine/runtime/eager_level.h"
#include "engine/runtime/feed.h"
#include "engine/runtime/gradient_call.h"
#include "engine/runtime/graph_function.h"
#include "engine/runtime/runtime.h"
#include "engine/runtime/tape.h"

namespace gradwire {

struct KeptTape::State {
  State(Runtime& runtime, uint64_t owner, Model pinned, GraphFunction recorded)
      : model(std::move(pinned)),
        function(std::move(recorded)),
        context(runtime.NewContext(owner, {})),
        eager(context, runtime.device()) {}

  absl::StatusOr<Vars> CopySources(absl::Span<const NamedTensor> inputs) {
    GW_ASSIGN_OR_RETURN(const std::vector<Binding> bindings,
                        Bind(*model.graph, inputs, function.sources()));
    Vars sources;
    for (const Binding binding : bindings) {
      Tensor source = binding.Of(model, inputs);
      if (!binding.is_weight) {
        GW_ASSIGN_OR_RETURN(source, Tensor::Copy(source.type(), source.bytes()));
        source.buffer().ChargeTo(context.live_bytes, source.type().bytes());
      }
      sources.emplace_back(std::move(source));
    }
    return sources;
  }

  NamedTensor Named(const std::string& name, const Var& value) const {
    return {name, *tape.Unwrap(value).tensor()};
  }

  Model model;
  GraphFunction function;
  std::mutex mutex;
  CallContext context;
  EagerLevel eager;
  BatchLevel batch{&eager};
  Tape tape{&batch};
  Vars watched;
  Var value;
  bool spent = false;
  std::vector<NamedTensor> outputs;
};

KeptTape::KeptTape(std::unique_ptr<State> state) : state_(std::move(state)) {}
KeptTape::~KeptTape() = default;

absl::StatusOr<std::shared_ptr<KeptTape>> KeptTape::Record(Engine& engine, const Model& model,
                                                           const EvaluateCall& call,
                                                           absl::string_view of,
                                                           absl::Span<const absl::string_view> wrt,
                                                           const std::stop_token& stop) {
  Runtime& runtime = engine.runtime();
  GW_ASSIGN_OR_RETURN(const Model fed, WithFedTensors(model, call.inputs, runtime.cache()));
  const Graph& graph = *fed.graph;
  const uint64_t owner = model.graph->id();
  GW_RETURN_IF_ERROR(CheckDistinct(wrt, "wrt"));
  GW_ASSIGN_OR_RETURN(const std::vector<TensorId> outputs, ResolveOutputs(graph, call.outputs));
  // Cached for the sake of its segments' ids, which are the keys to their plans.
  CacheKey key("kept", graph.id(), of, outputs);
  for (const absl::string_view name : wrt) key.Add(name);
  std::shared_ptr<const GraphFunction> function = runtime.cache().Find<GraphFunction>(key);
  if (function == nullptr) {
    GW_ASSIGN_OR_RETURN(GraphFunction made, GraphFunction::Create(fed.graph, of, wrt, outputs));
    function = std::make_shared<const GraphFunction>(std::move(made));
    runtime.cache().Insert(key, owner, function, RouteFootprint(graph));
  }

  auto state = std::make_unique<State>(runtime, owner, fed, *function);
  state->context.stop = stop;
  GW_ASSIGN_OR_RETURN(const Vars sources, state->CopySources(call.inputs));
  GW_ASSIGN_OR_RETURN(Vars variables, function->Variables(state->eager, sources));
  for (const int32_t i : function->wrt())
    variables[i] = state->watched.emplace_back(state->tape.Watch(variables[i]));
  GW_ASSIGN_OR_RETURN(const Vars results, function->Run(state->tape, variables));
  state->value = results[0];
  for (size_t i = 0; i < outputs.size(); ++i) {
    state->outputs.push_back(state->Named(graph.tensor(outputs[i]).name, results[i + 1]));
  }
  return std::shared_ptr<KeptTape>(new KeptTape(std::move(state)));
}

std::vector<NamedTensor> KeptTape::TakeOutputs() {
  const std::scoped_lock lock(state_->mutex);
  return std::exchange(state_->outputs, {});
}

absl::StatusOr<GradientResult> KeptTape::Backward(const Tensor& cotangent, bool last,
                                                  const std::stop_token& stop) {
  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  if (state.spent) return absl::FailedPreconditionError("the tape has been used for the last time");
  state.context.stop = stop;
  state.batch.Reset();
  GW_ASSIGN_OR_RETURN(Var seed, CheckedCotangent(state.eager, cotangent ? Var(cotangent) : Var(),
                                                 state.function.of(), value_type()));
  if (seed.type().rank() > value_type().rank()) seed = state.batch.Split(seed);
  state.spent = last;
  GW_ASSIGN_OR_RETURN(const Vars gradients,
                      state.tape.Backward({state.value}, {seed}, state.watched,
                                          last ? Tape::After::kRelease : Tape::After::kKeep));
  GradientResult result{state.Named(state.function.of(), state.value)};
  for (size_t i = 0; i < gradients.size(); ++i) {
    GW_ASSIGN_OR_RETURN(const Var gradient, state.batch.Stack(gradients[i]));
    GW_ASSIGN_OR_RETURN(Tensor own, UnsharedWith({&cotangent}, *gradient.tensor()));
    result.gradients.push_back({state.function.NameOf(state.function.wrt()[i]), std::move(own)});
  }
  return result;
}

const TensorType& KeptTape::value_type() const { return state_->value.type(); }

int64_t KeptTape::bytes() const {
  return state_->context.live_bytes->load() + int64_t{sizeof(State)} +
         RouteFootprint(*state_->model.graph);
}

}  // namespace gradwire
