// Scalar code as a loop of machine instructions.
//
// The trips of a small loop, such as an ODE solver's, are one long chain of dependent operations.
// Only with its values in registers does that run at the processor's latency: 10 times as fast as
// ScalarCode::Run. The bits are the same, but for the rounding of a derivative's sums.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/cpu/scalar_code.h"

namespace gradwire::cpu {

// What becomes of one of a frame's blocks from one trip to the next.
struct BlockRole {
  enum class Kind : uint8_t { kFixed, kCarried, kRows };
  Kind kind = Kind::kFixed;
  int64_t step = 0;  // In bytes, for rows.
};

class MachineLoop {
 public:
  // Null where the processor is not an x86-64 with FMA, or the system lets no new code run. `code`
  // must outlive it. A conditional loop ends once the byte in block 0 is zero.
  static std::unique_ptr<MachineLoop> Create(const ScalarCode& code,
                                             const std::vector<BlockRole>& roles, bool conditional);
  ~MachineLoop();

  // Runs up to `trips` trips, at least 1, moves `blocks` on by as many rows, and returns how many.
  // It stops before a trip that fails or meets a NaN, and leaves that to ScalarCode::Run.
  int64_t Run(Frame::Block* blocks, int64_t trips) const {
    return trips - function_(blocks, code_.NewNumbers(), trips);
  }

 private:
  using Function = int64_t (*)(Frame::Block*, void* numbers, int64_t trips);  // -> trips left
  MachineLoop(const ScalarCode& code, Function function) : code_(code), function_(function) {}

  const ScalarCode& code_;
  Function function_;
};

}  // namespace gradwire::cpu
