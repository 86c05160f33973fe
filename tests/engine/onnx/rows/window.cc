#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {

std::vector<OperatorRow> WindowRows() { return {}; }

}  // namespace gradwire
