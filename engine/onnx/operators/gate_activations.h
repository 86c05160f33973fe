// The functions that RNN, GRU and LSTM name in their `activations` attribute.
#pragma once

#include <functional>
#include <vector>

#include "engine/onnx/node_reader.h"

namespace gradwire {

using GateActivation = std::function<Value(Value)>;

// As many as `defaults` for each of the directions in turn.
std::vector<GateActivation> ReadGateActivations(NodeReader& node, const Strings& defaults,
                                                size_t directions);

}  // namespace gradwire
