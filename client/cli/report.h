// What a command has to say, for people or for programs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "gradwire/tensor.h"

namespace gradwire::cli {

using Cell = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string,
                          client::Names, client::Dimensions>;

struct Table {
  std::string name;
  client::Names columns;
  std::vector<std::vector<Cell>> rows;
};

// Its names are the keys of its JSON.
struct Report {
  std::vector<std::pair<std::string, Cell>> facts;
  std::vector<Table> tables;
  std::vector<std::pair<std::string, client::Tensor>> tensors;
};

template <typename T>
Cell CellOf(const std::optional<T>& value) {
  return value ? Cell(*value) : Cell();
}

// Aligned tables, with the middle of a large tensor left out.
std::string ReportText(const Report& report);
std::string ReportJson(const Report& report);

// By the extension: the whole report as .json, its tensors as .npz, or its only tensor as .npy.
void SaveReport(const Report& report, const std::string& path);

}  // namespace gradwire::cli
