// The losses, as formulas.
#pragma once

#include "engine/program/builder.h"
#include "engine/runtime/plan_cache.h"
#include "engine/train/options.h"

namespace gradwire {

absl::Status CheckLoss(const Loss& loss);
// Refuses numbers that the loss would take without a word, but has no meaning for.
absl::Status CheckTarget(const Loss& loss, const Tensor& target);

// How one batch did. Each is a scalar, in float32 at least.
struct BatchScore {
  Value loss;
  // What the batch counts for in a mean over batches, for each of its rows. It is 1 unless classes
  // have weights or are ignored.
  Value share;
  // The targets that were predicted right, and all that count. 0 unless the loss classifies.
  Value right;
  Value targets;
};

// `values` holds Loss::tensor, and then the target if the loss takes one.
BatchScore ScoreBatch(const Loss& loss, ValueSpan values);

// Adds all that the formula depends on.
void AddToKey(const Loss& loss, CacheKey& key);

}  // namespace gradwire
