// One trip of a loop whose types stay the same, so that a device can run many in one go.
#pragma once

#include <cstdint>

#include "engine/program/program.h"

namespace gradwire {

// The program takes the carried values, a row of each scanned array, and then values that stay
// fixed. It gives the carried values, and then a row of each stacked result.
struct LoopBody {
  // When a loop that is asked for some number of trips ends. Only kExactly has scanned arrays.
  enum class Ends : uint8_t {
    kExactly,
    kAnywhere,   // It may pause after any trip, to bound what it stacks.
    kWhenFalse,  // Likewise, and it stops once the first carried value, a bool, is false.
  };

  ProgramPtr program;  // Its id stands for the whole body.
  int32_t carried = 0;
  int32_t scanned = 0;
  Ends ends = Ends::kExactly;
  bool reverse = false;  // The first trip reads and writes the last rows.

  int32_t input_count() const { return static_cast<int32_t>(program->inputs.size()); }
  int32_t output_count() const { return static_cast<int32_t>(program->outputs.size()); }
  const TensorType& input_type(int32_t i) const { return (*program)[program->inputs[i]].type; }
  const TensorType& output_type(int32_t i) const { return (*program)[program->outputs[i]].type; }
  bool is_scanned(int32_t input) const { return input >= carried && !is_fixed(input); }
  bool is_fixed(int32_t input) const { return input >= carried + scanned; }
  int64_t RowOf(int64_t trip, int64_t trips) const { return reverse ? trips - 1 - trip : trip; }
};

}  // namespace gradwire
