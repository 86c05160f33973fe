#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {

std::vector<Operator> QuantizationOperators() { return {}; }

}  // namespace gradwire
