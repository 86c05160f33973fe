// What a Gradient call means, as a computation.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/runtime/engine.h"
#include "engine/runtime/level.h"

namespace gradwire {

// The caller's cotangent for a value of `type`, which may be many at once, or ones if it is absent.
absl::StatusOr<Var> CheckedCotangent(Level& level, const Var& given, absl::string_view of,
                                     const TensorType& type);

absl::Status CheckDistinct(absl::Span<const absl::string_view> names, absl::string_view field);

struct CallDefinition {
  Level::Function body;  // Takes the sources, and then any other tensors of the call.
  std::vector<TensorId> sources;
  std::vector<std::string> results;  // Their names.
  bool is_evaluate = false;
};

// After the sources come the tangents, then the cotangent if there is one. The first result is the
// value. It keeps nothing of the call's tensors.
absl::StatusOr<CallDefinition> DefineGradient(std::shared_ptr<const Graph> graph,
                                              const GradientCall& call);

}  // namespace gradwire
