// A model is stored as it was uploaded, and imported again whenever it is needed.
#pragma once

#include "engine/onnx/import.h"
#include "server/store/bundles.h"

namespace gradwire::server {

// Imports a model, and adds it to `bundle` as it passes. `upload.content` must last until that is
// committed.
absl::StatusOr<ImportedModel> ImportAndSave(const Upload& upload, BundleWriter& bundle);

absl::StatusOr<ImportedModel> LoadUpload(Store& store, BundleId id);

}  // namespace gradwire::server
