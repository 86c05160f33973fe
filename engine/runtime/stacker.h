// Joins any number of values along an axis, as they come.
#pragma once

#include "engine/runtime/level.h"

namespace gradwire {

// Parts are joined a few at a time, as the digits of a counter carry. So the programs that do it
// are small and soon all cached, and few parts are held at once.
class Stacker {
 public:
  explicit Stacker(int64_t axis = 0) : axis_(axis) {}

  bool empty() const { return parts_.empty(); }
  int64_t axis() const { return axis_; }
  const TensorType& first_type() const { return parts_.front().type(); }

  absl::Status Push(Level& level, Var part);
  // All that was pushed, of which there must be something. It leaves the Stacker empty.
  absl::StatusOr<Var> Take(Level& level);

 private:
  absl::Status JoinLast(Level& level, size_t count);

  int64_t axis_;
  int64_t pushed_ = 0;
  Vars parts_;
};

}  // namespace gradwire
