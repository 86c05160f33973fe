// The rules for the primitives that take parts of a tensor, and for their adjoints.
#pragma once

#include <string>

#include "engine/onnx/export/graph_writer.h"

namespace gradwire {

std::string WriteSlice(const Writing& w);
std::string WriteUnslice(const Writing& w);
std::string WriteGather(const Writing& w);
std::string WriteScatterAdd(const Writing& w);
std::string WriteScatterMax(const Writing& w);
std::string WriteArgSort(const Writing& w);

}  // namespace gradwire
