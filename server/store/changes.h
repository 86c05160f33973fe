// A trained model is stored as what differs from its upload: some weights, by name, and the
// optimiser's state.
#pragma once

#include <optional>

#include "engine/train/trainer.h"
#include "gradwire/stored/stored.pb.h"
#include "server/store/bundles.h"

namespace gradwire::server {

struct Ancestors {
  const Model& upload;
  const Trained& base;  // What the writer's base holds.
};

// What these are given must last until the bundle is committed.
absl::Status SaveChanges(const Trained& trained, const v1::History& history,
                         const Ancestors& ancestors, BundleWriter& bundle);
absl::Status SaveCheckpoint(const TrainCheckpoint& checkpoint, const stored::Run& run,
                            const Ancestors& ancestors, BundleWriter& bundle);

// For these three, kNoBundle stands for no changes.
absl::StatusOr<Model> LoadModel(Store& store, BundleId changes, const Model& upload);
absl::StatusOr<TrainingState> LoadState(Store& store, BundleId changes, const Graph& graph);
absl::StatusOr<v1::History> LoadHistory(Store& store, BundleId changes);

struct SavedRun {
  stored::Run run;
  TrainCheckpoint checkpoint;
};
// Nothing, unless it is of a run that began as `run` does.
absl::StatusOr<std::optional<SavedRun>> LoadCheckpoint(Store& store, BundleId id,
                                                       const stored::Run& run, const Model& upload);

}  // namespace gradwire::server
