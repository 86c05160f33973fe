#include "engine/onnx/node_reader.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"

namespace gradwire {
namespace {

const char* KindOf(const Attribute& attribute) {
  constexpr std::array<const char*, std::variant_size_v<Attribute>> kKinds = {
      "an integer",       "a float",           "a string", "a tensor",        "a list of integers",
      "a list of floats", "a list of strings", "a graph",  "a sparse tensor", "a reference"};
  return kKinds[attribute.index()];
}

}  // namespace

Dims KnownList(const NodeInputs& in, size_t position) {
  const Tensor& list = in.known[position];
  if (IsInteger(list.dtype()) && list.rank() <= 1) return list.ToDims();
  in.builder.Invalid("input ", position, " must be a list of integers, not ",
                     ToString(list.type()));
  return {};
}

const Attribute* NodeReader::Find(const std::string& name, const Attribute& example) {
  const auto entry = node_.attributes.find(name);
  if (entry == node_.attributes.end()) return nullptr;
  read_.insert(name);
  if (entry->second.index() != example.index()) {
    Invalid("attribute '", name, "' must be ", KindOf(example), ", not ", KindOf(entry->second));
  }
  return &entry->second;
}

int64_t NodeReader::Int(const std::string& name, int64_t fallback) {
  return Optional<int64_t>(name).value_or(fallback);
}

double NodeReader::Float(const std::string& name, float fallback) {
  return Optional<float>(name).value_or(fallback);
}

std::string NodeReader::Choice(const std::string& name,
                               absl::Span<const absl::string_view> choices) {
  std::string choice = Optional<std::string>(name).value_or(std::string(choices.front()));
  if (!std::ranges::contains(choices, choice)) {
    Invalid("attribute '", name, "' must be '", absl::StrJoin(choices, "' or '"), "', not '",
            absl::CHexEscape(choice), "'");
  }
  return choice;
}

GraphPtr NodeReader::Graph(const std::string& name, size_t inputs, size_t outputs) {
  auto graph = Required<GraphPtr>(name);
  if (graph != nullptr && (graph->inputs.size() != inputs || graph->outputs.size() != outputs)) {
    Invalid("to fit the node, '", name, "' must have ", inputs, " inputs and ", outputs,
            " outputs, not ", graph->inputs.size(), " and ", graph->outputs.size());
  }
  return graph;
}

bool NodeReader::IsStillAttribute(const std::string& name, size_t position, int64_t since) {
  if (opset() < since ? has_input(position) : node_.attributes.contains(name)) {
    Invalid("'", name, "' is an attribute before opset ", since, " and input ", position,
            " from then on, and the model's opset is ", opset());
  }
  return opset() < since;
}

ListOperand NodeReader::List(const std::string& name, size_t position, int64_t since) {
  IsStillAttribute(name, position, since);
  return {Optional<Dims>(name).value_or(Dims()), position};
}

ListOperand NodeReader::RequiredList(const std::string& name, size_t position, int64_t since) {
  if (IsStillAttribute(name, position, since)) return {Required<Dims>(name), position};
  if (!has_input(position)) Invalid("input ", position, " (", name, ") is missing");
  return {{}, position};
}

absl::Status NodeReader::Finish() {
  for (const auto& [name, value] : node_.attributes) {
    if (read_.contains(name)) continue;
    Invalid("the operator has no attribute '", name, "' at opset ", opset());
  }
  return status_;
}

}  // namespace gradwire
