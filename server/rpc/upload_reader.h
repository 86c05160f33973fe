// The messages of one PutGraph.
#pragma once

#include <memory>

#include "engine/onnx/import.h"
#include "server/rpc/call.h"

namespace gradwire::server {

// Imports what `first` and the rest of its stream hold. Only the model itself is gathered: its
// external data goes straight into its tensors.
absl::StatusOr<ImportedModel> ReadUpload(Call& call,
                                         std::shared_ptr<const v1::PutGraphRequest> first);

}  // namespace gradwire::server
