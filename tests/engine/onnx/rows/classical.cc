#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {

std::vector<OperatorRow> ClassicalRows() { return {}; }

}  // namespace gradwire
