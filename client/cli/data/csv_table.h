// CSV as spreadsheets save it. What could be read in two ways is refused, with the option to give.
#pragma once

#include <optional>
#include <string>

#include "client/cli/data/feed.h"

namespace gradwire::cli {

// What is unset is worked out from the file.
struct CsvOptions {
  std::optional<char> separator;
  std::optional<char> decimal_mark;
  bool no_header = false;  // The columns are then named 1, 2 and so on.
};

Contents OpenCsv(const std::string& path, const Slots& slots, const CsvOptions& options);

}  // namespace gradwire::cli
