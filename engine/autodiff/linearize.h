// Reverse mode, in two steps: linearise a program, then transpose its linear part.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/program/builder.h"

namespace gradwire {

struct Linearization {
  // inputs -> outputs, then the residuals that the derivative needs besides.
  ProgramPtr forward;
  // What `linear` needs from a run of `forward`, as positions among its inputs followed by its
  // outputs.
  Positions saved;
  // saved values, then tangents of the active inputs -> tangents of the active outputs.
  ProgramPtr linear;
  // The outputs that vary with an active input.
  Positions active_outputs;
  int64_t bytes = 0;

  int64_t Footprint() const { return bytes; }
};

// `carried` is for the body of a loop: how many of its first inputs last only a trip. Scalar work
// is otherwise done again for the derivative, but a loop's residuals are kept, all in one row a
// trip.
absl::StatusOr<Linearization> Linearize(const Program& program, const Positions& active_inputs,
                                        std::optional<int32_t> carried = {});

struct Transposition {
  static constexpr int64_t kDense = -1;

  // A tangent input whose cotangent is not zero.
  struct Reached {
    int32_t input;
    // If only a small part of the input is gathered along one axis, its cotangent comes as two
    // outputs: the updates and the indices of a ScatterAdd along that axis.
    int64_t scatter_axis = kDense;
  };

  // saved values, then the given cotangents -> cotangents of the reached inputs.
  Routine routine;
  std::vector<Reached> reached;

  int64_t Footprint() const { return routine.Footprint(); }
};

// `given` are the outputs of `linearization.linear` that have a cotangent.
absl::StatusOr<Transposition> TransposeLinear(const Linearization& linearization,
                                              const Positions& given);

// Fails, naming the instruction at fault, unless the floating-point outputs of `program` are linear
// in its inputs from `first_linear` on. It goes by the form of the program, not by its values.
absl::Status CheckLinear(const Program& program, size_t first_linear);

// Adds the product of `cotangents` and the derivative of `program` at `inputs` to `builder`, for
// each active input. An absent cotangent is zero.
Values Vjp(Builder& builder, const Program& program, ValueSpan inputs,
           const Positions& active_inputs, ValueSpan cotangents);

}  // namespace gradwire
