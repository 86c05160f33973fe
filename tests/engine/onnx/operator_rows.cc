#include "tests/engine/onnx/rows/general.h"
#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {

const std::vector<OperatorRow>& OperatorRows() {
  static const std::vector<OperatorRow> rows = [] {
    std::vector<OperatorRow> all;
    for (const auto part : {BasicRows, ElementwiseRows, IndexingRows, AlgebraRows, WindowRows,
                            LayerRows, SamplingRows, ClassicalRows}) {
      std::ranges::move(part(), std::back_inserter(all));
    }
    return all;
  }();
  return rows;
}

}  // namespace gradwire
