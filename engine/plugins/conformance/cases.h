// The programs that a plugin is checked on.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/program/builder.h"

namespace gradwire {

struct ConformanceCase {
  std::string name;
  std::vector<Dims> shapes;  // Of its inputs.
  std::function<Values(ValueSpan)> formula;
  bool needs_positive = false;  // Inputs.
};

std::vector<ConformanceCase> ConformanceCases();

}  // namespace gradwire
