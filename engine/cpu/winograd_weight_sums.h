// The adjoint of a convolution in its weights, by Winograd's method.
#pragma once

#include <optional>

#include "engine/cpu/convolution_weights.h"
#include "engine/cpu/winograd_problem.h"

namespace gradwire::cpu {

// It transforms some patches of x and squares of y. Each of the 36 points then has a product of its
// own, whose terms are the squares. The sums are transformed to taps once, at the end.
class WinogradWeightSums {
 public:
  // Empty if the direct sums suit better. There are at most `max_parts` parts.
  static std::optional<WinogradWeightSums> Of(const StepSource& source, const WeightBlocks& weights,
                                              int64_t max_parts);

  int64_t parts() const { return parts_; }

  // Writes a block of the weights, packed, from one part of the squares.
  void SumPart(const Frame& frame, const WeightBlocks::Block& block, int64_t part,
               std::byte* packed) const;

 private:
  WinogradWeightSums(const StepSource& source, WinogradProblem problem, int64_t width,
                     int64_t max_parts);

  WinogradProblem p_;
  Location x_;
  Location y_;
  int64_t width_;  // Of a panel.
  int64_t parts_;
};

}  // namespace gradwire::cpu
