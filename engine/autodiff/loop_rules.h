// The transforms of a loop, each made from the same transform of its body.
//
// A carried value that a transform does not touch at first may come to depend on one that it does.
// So each gives back the inputs that it really touches: those asked for, and more carried ones.
#pragma once

#include "engine/autodiff/linearize.h"
#include "engine/program/loop_body.h"

namespace gradwire {

struct TransformedLoop {
  LoopBody body;
  Positions inputs;   // Of the original body, ascending.
  Positions outputs;  // Likewise.

  int64_t Footprint() const { return body.program->Footprint(); }
};

// Each touched input and output is followed by its tangent.
absl::StatusOr<TransformedLoop> JvpLoop(const LoopBody& body, Positions active);

// Each touched input and output gains a first axis of `size`.
absl::StatusOr<TransformedLoop> BatchLoop(const LoopBody& body, Positions batched, int64_t size);

struct LoopLinearization {
  LoopBody forward;  // It stacks the residuals after the results of the original body.
  Linearization trip;
  Positions active_inputs;
  // For each saved value of `trip`: where it is among the arguments of `forward` followed by its
  // results. Any but a fixed argument has a row for each trip.
  Positions saved;

  bool HasRows(int32_t position) const {
    return position >= forward.input_count() || !forward.is_fixed(position);
  }
  int64_t Footprint() const { return forward.program->Footprint() + trip.Footprint(); }
};

absl::StatusOr<LoopLinearization> LinearizeLoop(const LoopBody& body, Positions active);

// A loop that goes the other way. It carries the cotangents of the carried values and the sums of
// those of the fixed ones.
struct LoopTransposition {
  LoopBody body;
  Routine zeros;  // One for each value that it carries.
  // Its arguments, among the saved values, the given cotangents and the zeros, in that order.
  Positions arguments;
  // What its results are the cotangents of, by position among the active inputs. The two results
  // of a gathered input have a row for each trip.
  std::vector<Transposition::Reached> reached;

  int64_t Footprint() const { return body.program->Footprint(); }
};

// `given` are the positions, among the trip's active outputs, of those that have a cotangent.
absl::StatusOr<LoopTransposition> TransposeLoop(const LoopLinearization& loop,
                                                const Positions& given);

}  // namespace gradwire
