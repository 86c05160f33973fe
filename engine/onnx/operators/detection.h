// The operators of object detection, which belong to the family of sampling.cc.
#pragma once

#include <vector>

#include "engine/onnx/operator.h"

namespace gradwire {

std::vector<Operator> RegionOperators();
Operator NonMaxSuppressionOperator();

}  // namespace gradwire
