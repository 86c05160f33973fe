#include "engine/program/frontier.h"

#include <algorithm>

namespace gradwire {

Values Frontier(ValueSpan outputs, absl::FunctionRef<bool(Value)> inside) {
  if (outputs.empty()) return {};
  Builder& builder = outputs[0].builder();
  std::vector<bool> needed(builder.instructions().size());
  for (const Value output : outputs) needed[output.id()] = true;
  Values frontier;
  for (auto id = static_cast<ValueId>(needed.size()); id-- > 0;) {
    if (!needed[id]) continue;
    const Value value(&builder, id);
    if (value.op() == Op::kConstant || value.op() == Op::kBroadcast || inside(value)) {
      for (const ValueId operand : value.instruction().operands) needed[operand] = true;
    } else {
      frontier.push_back(value);
    }
  }
  std::ranges::reverse(frontier);
  return frontier;
}

}  // namespace gradwire
