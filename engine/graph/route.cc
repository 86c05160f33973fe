#include "engine/graph/route.h"

#include <algorithm>

namespace gradwire {
namespace {

using Kind = Graph::TensorInfo::Kind;

std::vector<bool> NeededNodes(const Graph& graph, const std::vector<TensorId>& targets) {
  std::vector<bool> needed(graph.nodes().size());
  const auto need = [&](TensorId id) {
    if (id != kNoTensor && graph.tensor(id).kind == Kind::kComputed)
      needed[graph.tensor(id).index] = true;
  };
  std::ranges::for_each(targets, need);
  for (size_t node = needed.size(); node-- > 0;) {
    if (!needed[node]) continue;
    for (const std::string& name : graph.nodes()[node].inputs) need(graph.Find(name));
  }
  return needed;
}

class Router {
 public:
  Router(const Graph& graph, absl::Span<const TensorId> offset)
      : graph_(graph), tensors_(size_t{2} * graph.tensor_count()) {
    for (const TensorId id : offset) tensors_[id].wants_offset = true;
  }

  Route Run(std::vector<TensorId> targets) {
    const std::vector<bool> needed = NeededNodes(graph_, targets);
    for (int node = 0; node < std::ssize(needed); ++node) {
      if (needed[node]) Add(node);
    }
    std::ranges::for_each(targets, [&](TensorId id) { AddOffset(id); });
    for (const TensorId target : targets) {
      if (tensors_[target].written_in == kNone) {
        OpenSegment();
        Read(target);
      }
      Export(target);
    }
    route_.targets = std::move(targets);
    return std::move(route_);
  }

 private:
  static constexpr int kNone = -1;

  // Segments, by position.
  struct State {
    int written_in = kNone;
    int last_read_in = kNone;
    int last_known_in = kNone;
    bool folds = false;  // Within its segment, it follows from shapes and constants.
    bool exported = false;
    bool wants_offset = false;
  };

  int current() const { return static_cast<int>(route_.segments.size()) - 1; }
  bool IsLocal(TensorId id) const { return tensors_[id].written_in == current(); }
  bool IsConstant(TensorId id) const {
    return !IsOffset(graph_, id) && graph_.tensor(id).kind == Kind::kConstant &&
           tensors_[id].written_in == kNone;
  }
  bool Folds(TensorId id) const {
    return id == kNoTensor || IsConstant(id) || (IsLocal(id) && tensors_[id].folds);
  }

  std::vector<TensorId> IdsOf(const std::vector<std::string>& names) const {
    std::vector<TensorId> ids;
    ids.reserve(names.size());
    for (const std::string& name : names) ids.push_back(graph_.Find(name));
    return ids;
  }

  // One that takes more steps.
  Segment& OpenSegment() {
    if (route_.segments.empty() || route_.segments.back().is_control)
      route_.segments.emplace_back();
    return route_.segments.back();
  }

  void Write(TensorId id, bool folds) {
    if (id == kNoTensor) return;
    State& state = tensors_[id];
    state.written_in = current();
    state.folds = folds;
    state.exported = route_.segments.back().is_control;
  }

  // Before the tensor's first use.
  void AddOffset(TensorId id) {
    if (id == kNoTensor || !std::exchange(tensors_[id].wants_offset, false)) return;
    OpenSegment().steps.push_back({kNone, id});
    Read(id);
    Read(OffsetId(graph_, id));
    Write(id, false);
  }

  void Add(int index) {
    const Node& node = graph_.nodes()[index];
    const std::vector<TensorId> inputs = IdsOf(node.inputs);
    std::ranges::for_each(inputs, [&](TensorId id) { AddOffset(id); });
    if (node.control != nullptr) {
      route_.segments.push_back(
          {.is_control = true, .steps = {{index}}, .outputs = IdsOf(node.outputs)});
      std::ranges::for_each(inputs, [&](TensorId id) { Read(id); });
      route_.segments.back().inputs = inputs;
      for (const TensorId id : route_.segments.back().outputs) Write(id, false);
      return;
    }
    OpenSegment();
    std::vector<TensorId> known;
    for (const int position : node.known_inputs) {
      if (position < std::ssize(inputs)) known.push_back(inputs[position]);
    }
    if (std::ranges::any_of(known, [&](TensorId id) { return !Folds(id) && IsLocal(id); })) {
      route_.segments.emplace_back();
    }
    Segment& segment = route_.segments.back();
    segment.steps.push_back({index});
    for (const TensorId id : inputs) Read(id);
    for (const TensorId id : known) {
      if (Folds(id) || std::exchange(tensors_[id].last_known_in, current()) == current()) continue;
      segment.known.push_back(id);
    }
    const bool folds = node.reads_only_types ||
                       std::ranges::all_of(inputs, [&](TensorId id) { return Folds(id); });
    for (const TensorId id : IdsOf(node.outputs)) Write(id, folds);
  }

  void Read(TensorId id) {
    if (id == kNoTensor || IsConstant(id) || IsLocal(id)) return;
    const int last_read_in = std::exchange(tensors_[id].last_read_in, current());
    if (last_read_in == current()) return;
    route_.segments.back().inputs.push_back(id);
    if (tensors_[id].written_in != kNone) {
      Export(id);
    } else if (last_read_in == kNone) {
      route_.sources.push_back(id);
    }
  }

  // A target that no node writes passes through the last segment.
  void Export(TensorId id) {
    State& state = tensors_[id];
    if (std::exchange(state.exported, true)) return;
    route_.segments[state.written_in != kNone ? state.written_in : current()].outputs.push_back(id);
  }

  const Graph& graph_;
  std::vector<State> tensors_;
  Route route_;
};

}  // namespace

Route FindRoute(const Graph& graph, std::vector<TensorId> targets,
                absl::Span<const TensorId> offset) {
  return Router(graph, offset).Run(std::move(targets));
}

}  // namespace gradwire
