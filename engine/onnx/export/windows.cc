#include "engine/onnx/export/graph_writer.h"

namespace gradwire {

std::string WriteWindow(const Writing& writing) {
  return writing.graph.Fail(
      absl::UnimplementedError(absl::StrCat(Name(writing.instruction.op), " cannot be exported")));
}

}  // namespace gradwire
