// What can be done a number at a time, with every address known ahead.
#pragma once

#include "engine/program/program.h"

namespace gradwire {

// Whether the instruction is of that kind, and has at most so many elements.
bool IsScalarWork(const Program& program, const Instruction& instruction, int64_t max_elements = 4);

}  // namespace gradwire
