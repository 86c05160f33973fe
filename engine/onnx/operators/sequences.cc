#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {

std::vector<Operator> SequenceOperators() { return {}; }

}  // namespace gradwire
