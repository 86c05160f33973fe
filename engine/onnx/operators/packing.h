// Pack and Unpack, which belong to the family of quantization.cc.
#pragma once

#include "engine/onnx/operator.h"

namespace gradwire {

Lowering ReadPack(NodeReader& node);
Lowering ReadUnpack(NodeReader& node);

}  // namespace gradwire
