#include "engine/onnx/operators/parts.h"

#include <algorithm>
#include <utility>

namespace gradwire {

Strings Expansion::Fresh(size_t count) {
  Strings fresh(count);
  std::ranges::generate(fresh,
                        [&] { return names_.Fresh(absl::StrCat(whole_.op->name, ":part")); });
  return fresh;
}

void Expansion::Add(const Operator& op, Strings inputs, Strings outputs, Attributes attributes) {
  parts_.push_back({&op, whole_.opset, whole_.label, std::move(inputs), std::move(outputs),
                    std::move(attributes)});
}

Strings Expansion::Scan(const Recurrence& recurrence) {
  const auto body = std::make_shared<OnnxGraph>();
  Strings scan_inputs;
  Strings cell_inputs;
  for (const Strings* names : {&recurrence.states, &recurrence.sequences}) {
    for (const std::string& name : *names) {
      cell_inputs.push_back(name.empty() ? "" : Fresh(1)[0]);
      if (name.empty()) continue;
      scan_inputs.push_back(name);
      body->inputs.push_back({cell_inputs.back()});
    }
  }
  cell_inputs.append_range(recurrence.constants);
  const Strings cell_outputs = Fresh(recurrence.states.size() + recurrence.stacked);
  for (const std::string& name : cell_outputs) body->outputs.push_back({name});
  Expansion(whole_, names_, body->nodes)
      .Add(recurrence.cell, std::move(cell_inputs), cell_outputs, recurrence.attributes);

  const int64_t scanned = std::ssize(scan_inputs) - std::ssize(recurrence.states);
  const int64_t direction = recurrence.reverse ? 1 : 0;
  Strings outputs = Fresh(cell_outputs.size());
  Add(OperatorFor(Structure::kScan), std::move(scan_inputs), outputs,
      {{"body", body},
       {"num_scan_inputs", scanned},
       {"scan_input_directions", Dims(scanned, direction)},
       {"scan_output_directions", Dims(recurrence.stacked, direction)}});
  return outputs;
}

}  // namespace gradwire
