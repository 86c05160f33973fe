#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {

std::vector<Operator> SignalOperators() { return {}; }

}  // namespace gradwire
