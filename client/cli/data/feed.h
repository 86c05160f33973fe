// A file's tensors, a run of rows at a time, in the dtypes and shapes of their slots.
#pragma once

#include <cstdint>
#include <fstream>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "client/cli/data/slot.h"

namespace gradwire::cli {

inline constexpr int64_t kAllRows = std::numeric_limits<int64_t>::max();

struct Feed {
  std::string origin;
  client::Names names;  // Of its tensors.
  // False if its tensors have a fixed shape, and so must be read all at once.
  bool has_rows = true;
  int64_t row_bytes = 0;
  // Gives at most so many more rows, and after the last, tensors with none.
  std::move_only_function<client::Tensors(int64_t rows)> read;
};

// What one file has for some slots.
struct Contents {
  std::vector<Feed> feeds;
  client::Names labels;  // All its columns, keys or arrays, for errors.
};

// A tensor as a file holds it.
struct Array {
  std::string origin;
  client::DType dtype = client::DType::kFloat64;
  client::Shape shape;
  bool is_table = false;
  // Gives exactly so many more bytes of its elements, little-endian and row-major.
  std::move_only_function<std::string(size_t bytes)> read;
};

Feed FeedOf(Array array, const Slot& wanted);
// An Array's `read`, for elements in memory.
std::move_only_function<std::string(size_t)> ReaderOf(std::string elements);

// For an array without a name, which is clear only if there is one slot.
const Slot& OnlySlot(const Slots& slots, const std::string& origin);

std::ifstream OpenToRead(const std::string& path);

}  // namespace gradwire::cli
