// Splits a CSV file into rows of cells, and keeps count of its lines.
#pragma once

#include <csv.h>

#include <cstdint>
#include <fstream>
#include <span>
#include <string>
#include <vector>

namespace gradwire::cli {

class CsvRows {
 public:
  // Room for a 224 x 224 x 3 image at full precision, four times over.
  static constexpr int64_t kMaxRowBytes = int64_t{16} << 20;

  CsvRows(std::string path, char separator);
  CsvRows(const CsvRows&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;
  ~CsvRows();

  // Goes to the next row that has anything in it. False at the end of the file.
  bool Next();

  // Without their quotes, or spaces at either end.
  std::span<const std::string> cells() const { return {cells_.data(), count_}; }
  // The line on which the row starts, from 1.
  int64_t line() const { return row_line_; }
  // The file and that line, for errors.
  std::string Place() const;
  int64_t bytes_read() const { return bytes_read_; }

 private:
  bool ParseRow();
  bool Refill();
  static void OnCell(void* text, size_t size, void* self);
  static void OnRowEnd(int terminator, void* self);

  std::string path_;
  std::ifstream file_;
  csv_parser parser_{};
  std::string block_;
  std::string_view unparsed_;  // The rest of the block.
  int64_t bytes_read_ = 0;
  int64_t lines_ended_ = 0;
  char last_byte_ = 0;

  std::vector<std::string> cells_;  // Those past `count_` are kept for their memory.
  size_t count_ = 0;
  int64_t row_line_ = 0;
  bool row_ended_ = false;
};

}  // namespace gradwire::cli
