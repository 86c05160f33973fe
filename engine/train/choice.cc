#include "engine/train/choice.h"

#include <fnmatch.h>

#include <algorithm>

#include "engine/graph/route.h"
#include "engine/tensor/status.h"

namespace gradwire {
namespace {

// For each weight, whether it is in a set.
using WeightSet = std::vector<bool>;

absl::StatusOr<WeightSet> Named(const Graph& graph, absl::Span<const std::string> entries) {
  constexpr int kMaxPatterns = 256;  // Each is tried on every weight.
  const std::vector<WeightSpec>& weights = graph.weights();
  WeightSet named(weights.size());
  int patterns = 0;
  for (const std::string& entry : entries) {
    const absl::StatusOr<int> index = graph.WeightIndex(entry);
    if (index.ok()) {
      named[*index] = true;
      continue;
    }
    if (entry.find_first_of("*?[") == std::string::npos) return index.status();
    if (++patterns > kMaxPatterns) {
      return absl::ResourceExhaustedError(
          absl::StrCat("there are over ", kMaxPatterns, " patterns"));
    }
    bool any = false;
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i].trainable && fnmatch(entry.c_str(), weights[i].name.c_str(), 0) == 0) {
        any = named[i] = true;
      }
    }
    if (any) continue;
    return absl::NotFoundError(absl::StrCat("no trainable weight matches '", entry,
                                            "' (weights: ", ListNames(weights), ")"));
  }
  return named;
}

absl::StatusOr<WeightSet> WeightsBehind(const Graph& graph, absl::string_view name) {
  GW_ASSIGN_OR_RETURN(const TensorId id, graph.Resolve(name));
  WeightSet behind(graph.weights().size());
  for (const TensorId source : FindRoute(graph, {id}).sources) {
    const Graph::TensorInfo& info = graph.tensor(source);
    if (info.kind == Graph::TensorInfo::Kind::kWeight) behind[info.index] = true;
  }
  return behind;
}

}  // namespace

absl::StatusOr<WeightChoice> ChooseWeights(const Model& model, const TrainOptions& options) {
  const Graph& graph = *model.graph;
  GW_ASSIGN_OR_RETURN(WeightSet chosen, Named(graph, options.trainable));
  GW_ASSIGN_OR_RETURN(const WeightSet frozen, Named(graph, options.frozen));
  GW_ASSIGN_OR_RETURN(WeightSet reached, WeightsBehind(graph, options.loss.tensor));
  WeightChoice choice;
  GW_ASSIGN_OR_RETURN(choice.ties, ResolveTies(model, options.ties));
  for (const TiedWeights& tie : choice.ties) {
    if (reached[tie.follower]) reached[tie.leader] = true;
    reached[tie.follower] = false;
  }
  // As in PyTorch, a weight that the loss does not reach takes no step, not even of decay.
  for (int32_t i = 0; i < std::ssize(chosen); ++i) {
    if (options.trainable.empty()) chosen[i] = graph.weights()[i].trainable;
    chosen[i] = chosen[i] && reached[i] && !frozen[i];
    if (chosen[i]) choice.trained.push_back(i);
  }
  if (choice.trained.empty()) {
    return InvalidArgument("'", options.loss.tensor, "' depends on no trainable weight");
  }
  std::erase_if(choice.ties, [&](const TiedWeights& tie) { return !chosen[tie.leader]; });
  for (const RunningStatistic& statistic : graph.statistics()) {
    const int32_t i = statistic.weight;
    if (!reached[i] || chosen[i] || frozen[i]) continue;
    if (statistic.next.empty()) {
      return absl::UnimplementedError(absl::StrCat("the running statistic '",
                                                   graph.weights()[i].name,
                                                   "' is used in a branch or a loop, where it "
                                                   "cannot be updated: name it in `frozen`, or set "
                                                   "inference_mode"));
    }
    choice.statistics.push_back(statistic);
  }
  return choice;
}

}  // namespace gradwire
