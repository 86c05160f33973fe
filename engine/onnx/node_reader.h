// How an operator reads its node's attributes.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/onnx/model_file.h"

namespace gradwire {

// The integers in one of a node's known inputs. Any other tensor fails the builder.
Dims KnownList(const NodeInputs& in, size_t position);

// A list of integers that is an attribute in older opsets and a known input in newer ones.
struct ListOperand {
  Dims attribute;
  size_t position = 0;

  // Empty if the node gives neither.
  Dims operator()(const NodeInputs& in) const {
    return in.has(position) ? KnownList(in, position) : attribute;
  }
};

// The first error sticks and reads go on giving usable values, so an operator needs no checks.
class NodeReader {
 public:
  explicit NodeReader(const OnnxNode& node) : node_(node) {}

  int64_t opset() const { return node_.opset; }
  int64_t output_count() const { return std::ssize(node_.outputs); }
  bool has_input(size_t position) const {
    return position < node_.inputs.size() && !node_.inputs[position].empty();
  }

  // T is one of the types in Attribute.
  template <typename T>
  std::optional<T> Optional(const std::string& name) {
    const T* value = std::get_if<T>(Find(name, Attribute(std::in_place_type<T>)));
    return value ? std::optional(*value) : std::nullopt;
  }
  template <typename T>
  T Required(const std::string& name) {
    if (!node_.attributes.contains(name)) Invalid("attribute '", name, "' is missing");
    return Optional<T>(name).value_or(T());
  }
  int64_t Int(const std::string& name, int64_t fallback);
  bool Flag(const std::string& name, bool fallback) { return Int(name, fallback) != 0; }
  double Float(const std::string& name, float fallback);
  // One of `choices`, and the first by default.
  std::string Choice(const std::string& name, absl::Span<const absl::string_view> choices);
  // A required graph with so many inputs and outputs. Good only if Finish succeeds.
  GraphPtr Graph(const std::string& name, size_t inputs, size_t outputs);

  // These read an attribute that opset `since` replaced with the input at `position`.
  bool IsStillAttribute(const std::string& name, size_t position, int64_t since);
  ListOperand List(const std::string& name, size_t position, int64_t since);
  ListOperand RequiredList(const std::string& name, size_t position, int64_t since);

  void Fail(const absl::Status& status) { status_.Update(status); }
  template <typename... Pieces>
  void Invalid(const Pieces&... message) {
    Fail(InvalidArgument(message...));
  }

  // The first error. An attribute that nothing read is one, so that a typo changes no result.
  absl::Status Finish();

 private:
  // Null if there is none. One of another type than `example` is an error.
  const Attribute* Find(const std::string& name, const Attribute& example);

  const OnnxNode& node_;
  std::set<std::string> read_;
  absl::Status status_;
};

}  // namespace gradwire
