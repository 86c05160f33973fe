// A model on its way in.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace gradwire {

// The next bytes of the file that a model calls `location`. That name is never used as a path.
struct DataPiece {
  absl::string_view location;
  absl::string_view bytes;
};

struct Upload {
  absl::string_view content;  // A serialised ModelProto, or ONNX's text syntax.
  bool is_text = false;

  // Gives the external data piece by piece, each good until the next call, and then nothing. It is
  // first called once all else about the model has been read, and is told the files that it names,
  // sorted.
  using Locations = absl::Span<const absl::string_view>;
  std::function<absl::StatusOr<std::optional<DataPiece>>(Locations)> next_piece;
  int64_t max_external_bytes = std::numeric_limits<int64_t>::max();

  std::stop_token stop;
};

}  // namespace gradwire
