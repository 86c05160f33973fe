#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {

std::vector<OperatorRow> SamplingRows() { return {}; }

}  // namespace gradwire
