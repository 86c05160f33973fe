#include "server/store/changes.h"

#include <algorithm>

#include "engine/tensor/status.h"
#include "server/store/history.h"

namespace gradwire::server {
namespace {

using WeightState = TrainingState::WeightState;

// The parts of a bundle. Those of a model come after a prefix: a checkpoint may hold two models.
constexpr const char* kHistoryRecord = "history";
constexpr const char* kCheckpointRecord = "checkpoint";
constexpr const char* kLatest = "";
constexpr const char* kBest = "best:";
constexpr const char* kModelRecord = "model";
constexpr const char* kValue = "value";
constexpr const char* kPrecise = "precise";

std::string PartOf(const char* prefix, absl::string_view role, absl::string_view weight) {
  return absl::StrCat(prefix, role, "/", weight);
}

const WeightState& StateOf(const Trained& trained, size_t weight) {
  static const WeightState kUntrained;
  return trained.state.weights.empty() ? kUntrained : trained.state.weights[weight];
}

absl::Status SaveModel(const char* prefix, const Trained& trained, const Ancestors& ancestors,
                       BundleWriter& bundle) {
  stored::Model record;
  record.set_steps(trained.state.steps);
  for (size_t i = 0; i < trained.model.weights.size(); ++i) {
    const Tensor& value = trained.model.weights[i];
    const WeightState& state = StateOf(trained, i);
    const WeightState& before = StateOf(ancestors.base, i);
    const bool is_changed = value.data() != ancestors.upload.weights[i].data();
    if (!is_changed && state.steps == 0) continue;
    stored::Model::Weight& weight = *record.add_weights();
    weight.set_name(trained.model.graph->weights()[i].name);
    weight.set_is_changed(is_changed);
    weight.set_has_precise(static_cast<bool>(state.precise));
    weight.set_steps(state.steps);
    const auto add = [&](absl::string_view role, const Tensor& tensor, const Tensor& in_base) {
      return bundle.Add(PartOf(prefix, role, weight.name()), tensor.bytes(),
                        in_base ? in_base.bytes() : "");
    };
    if (is_changed) GW_RETURN_IF_ERROR(add(kValue, value, ancestors.base.model.weights[i]));
    if (state.precise) GW_RETURN_IF_ERROR(add(kPrecise, state.precise, before.precise));
    for (const auto& [name, moment] : state.moments) {
      weight.add_moments(name);
      const auto old = std::ranges::find(before.moments, name, &NamedTensor::name);
      GW_RETURN_IF_ERROR(add(name, moment, old != before.moments.end() ? old->tensor : Tensor()));
    }
  }
  return bundle.AddOwned(absl::StrCat(prefix, kModelRecord), record.SerializeAsString());
}

// Errors go to the connection.
class ModelReader {
 public:
  ModelReader(BundleReader bundle, const char* prefix, const Graph& graph)
      : bundle_(bundle), prefix_(prefix), graph_(graph) {
    bundle_.Read(absl::StrCat(prefix, kModelRecord), record_);
  }

  Model ReadModel(Model upload) {
    ForEachWeight([&](const stored::Model::Weight& weight, int index) {
      if (!weight.is_changed()) return;
      Tensor& value = upload.weights[index];
      value = ReadTensor(kValue, weight, value.type());
      if (value) value.buffer().Seal();
    });
    return upload;
  }

  TrainingState ReadState() {
    TrainingState state{record_.steps(), std::vector<WeightState>(graph_.weights().size())};
    ForEachWeight([&](const stored::Model::Weight& weight, int index) {
      const TensorType type = TrainingType(graph_.weights()[index].type);
      WeightState& own = state.weights[index] = {weight.steps()};
      if (weight.has_precise()) own.precise = ReadTensor(kPrecise, weight, type);
      for (const std::string& name : weight.moments()) {
        own.moments.push_back({name, ReadTensor(name, weight, type)});
      }
    });
    return state;
  }

 private:
  void ForEachWeight(absl::FunctionRef<void(const stored::Model::Weight&, int)> visit) {
    for (const stored::Model::Weight& weight : record_.weights()) {
      const absl::StatusOr<int> index = graph_.WeightIndex(weight.name());
      if (!index.ok()) bundle_.database().Fail(Damaged(index.status().message()));
      if (!bundle_.database().status().ok()) return;
      visit(weight, *index);
    }
  }

  Tensor ReadTensor(absl::string_view role, const stored::Model::Weight& weight, TensorType type) {
    absl::StatusOr<Tensor> tensor = Tensor::Allocate(std::move(type));
    bundle_.database().Fail(tensor.status());
    if (!tensor.ok()) return {};
    bundle_.Read(PartOf(prefix_, role, weight.name()),
                 {tensor->mutable_data(), tensor->bytes().size()});
    return *tensor;
  }

  BundleReader bundle_;
  const char* prefix_;
  const Graph& graph_;
  stored::Model record_;
};

// What `read` makes of a bundle, or `none` if there is no bundle.
template <typename T, typename Read>
absl::StatusOr<T> ReadBundle(Store& store, BundleId id, T none, const Read& read) {
  if (id == kNoBundle) return none;
  GW_RETURN_IF_ERROR(store.Read([&](Connection& database) { none = read({database, id}); }));
  return none;
}

}  // namespace

absl::Status SaveChanges(const Trained& trained, const v1::History& history,
                         const Ancestors& ancestors, BundleWriter& bundle) {
  GW_RETURN_IF_ERROR(SaveModel(kLatest, trained, ancestors, bundle));
  return bundle.AddOwned(kHistoryRecord, history.SerializeAsString());
}

absl::Status SaveCheckpoint(const TrainCheckpoint& checkpoint, const stored::Run& run,
                            const Ancestors& ancestors, BundleWriter& bundle) {
  const TrainPosition& position = checkpoint.position;
  stored::Checkpoint record;
  *record.mutable_run() = run;
  record.set_steps(position.steps);
  record.set_fit_steps(position.fit_steps);
  record.set_loss_sum(position.loss_sum);
  record.set_weight_sum(position.weight_sum);
  *record.mutable_history() = ToHistory(position.history);
  if (position.best && checkpoint.best) {
    stored::Checkpoint::Best& best = *record.mutable_best();
    best.set_epoch(position.best->epoch);
    best.set_steps(position.best->steps);
    *best.mutable_score() = ToHistory(std::views::single(position.best->score));
    GW_RETURN_IF_ERROR(SaveModel(kBest, *checkpoint.best, ancestors, bundle));
  }
  GW_RETURN_IF_ERROR(SaveModel(kLatest, checkpoint.now, ancestors, bundle));
  return bundle.AddOwned(kCheckpointRecord, record.SerializeAsString());
}

absl::StatusOr<Model> LoadModel(Store& store, BundleId changes, const Model& upload) {
  return ReadBundle(store, changes, upload, [&](BundleReader bundle) {
    return ModelReader(bundle, kLatest, *upload.graph).ReadModel(upload);
  });
}

absl::StatusOr<TrainingState> LoadState(Store& store, BundleId changes, const Graph& graph) {
  return ReadBundle(store, changes, TrainingState(), [&](BundleReader bundle) {
    return ModelReader(bundle, kLatest, graph).ReadState();
  });
}

absl::StatusOr<v1::History> LoadHistory(Store& store, BundleId changes) {
  return ReadBundle(store, changes, v1::History(), [](BundleReader bundle) {
    v1::History history;
    bundle.Read(kHistoryRecord, history);
    return history;
  });
}

absl::StatusOr<std::optional<SavedRun>> LoadCheckpoint(Store& store, BundleId id,
                                                       const stored::Run& run,
                                                       const Model& upload) {
  using Result = std::optional<SavedRun>;
  return ReadBundle(store, id, Result(), [&](BundleReader bundle) -> Result {
    stored::Checkpoint record;
    bundle.Read(kCheckpointRecord, record);
    if (record.run().parent_version() != run.parent_version() ||
        record.run().first() != run.first()) {
      return std::nullopt;
    }
    const auto read = [&](const char* prefix) {
      ModelReader reader(bundle, prefix, *upload.graph);
      return Trained{reader.ReadModel(upload), reader.ReadState()};
    };
    TrainCheckpoint checkpoint{read(kLatest),
                               {record.steps(), record.fit_steps(), record.loss_sum(),
                                record.weight_sum(), ScoresOf(record.history())}};
    if (record.has_best()) {
      const stored::Checkpoint::Best& best = record.best();
      checkpoint.position.best = {best.epoch(), best.steps(), ScoresOf(best.score()).at(0)};
      checkpoint.best = read(kBest);
    }
    return SavedRun{record.run(), std::move(checkpoint)};
  });
}

}  // namespace gradwire::server
