#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {

std::vector<OperatorRow> LayerRows() { return {}; }

}  // namespace gradwire
