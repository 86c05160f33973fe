// What an import keeps of its file, so that any version of the model can be written out again.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/onnx/model_file.h"

namespace gradwire {

// A weight that the file has as a list of floats, in an attribute of the node that makes `output`.
struct LiftedAttribute {
  std::string output;
  std::string attribute;
  std::string weight;
};

struct ModelSource {
  // The serialised ModelProto, with the elements of its tensors moved out. See format/outline.h.
  std::string outline;
  std::vector<Tensor> tensors;  // Each in a Buffer of its own, if it holds floats.
  // The weights as they were imported. Their buffers tell which of `tensors` each one is.
  std::vector<Tensor> weights;

  // What RestoreMergedInitializers did to the outermost graph. A restored initializer takes the
  // place of any node whose output has its name.
  std::vector<Initializer> restored;
  std::map<std::string, Strings> rewired;  // The new inputs of nodes, by their first output.

  std::vector<LiftedAttribute> lifted;
};

}  // namespace gradwire
