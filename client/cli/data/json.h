// JSON: nested arrays of numbers, an object of those, or an array of objects with one for each row.
#pragma once

#include <istream>
#include <string>

#include "client/cli/data/feed.h"

namespace gradwire::cli {

// Reads it all into memory.
Contents ReadJson(std::istream& text, const std::string& origin, const Slots& slots);

}  // namespace gradwire::cli
