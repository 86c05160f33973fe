// Finds out whether a batch can be cut into shares without changing what a model computes.
#pragma once

#include <stop_token>
#include <string>

#include "engine/runtime/engine.h"
#include "engine/train/batches.h"

namespace gradwire {

// Whether `tensor`, evaluated for that many shares of the first batch one by one, is to rounding
// what it is for the whole batch. It is not if the model mixes rows, reads their number or has time
// on its first axis. The answer is cached with the graph's plans.
bool RowsStandApart(Engine& engine, const Model& model, const std::string& tensor, Batches& batches,
                    int shares, const std::stop_token& stop);

}  // namespace gradwire
