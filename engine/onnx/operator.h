// The table of ONNX operators. Each is one function and one row in a file of operators/.
#pragma once

#include <functional>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/graph/graph.h"
#include "engine/onnx/model_file.h"
#include "engine/onnx/node_reader.h"

namespace gradwire {

inline constexpr absl::string_view kGradwireDomain = "ai.gradwire";
inline constexpr absl::string_view kClassicalDomain = "ai.onnx.ml";
inline constexpr absl::string_view kTrainingDomain = "ai.onnx.preview.training";

// Emits a node's primitives and returns its outputs, of which the node may name only the first few.
// It is given at least the operator's required inputs.
using Lowered = std::variant<Value, Values>;
using Lowering = std::function<Lowered(const NodeInputs&)>;

// How many inputs or outputs a node has. It must name the first `min`, and all if kVariadic.
struct Arity {
  static constexpr int kVariadic = std::numeric_limits<int>::max();
  int min = 1;
  int max = min;
};

// The dtypes of an operator's first input, where its primitives alone would take too many.
enum class Takes : uint8_t {
  kAny,
  kFloats,
  kFloatsSoFar,  // ONNX defines it for integers too.
  kIntegers,
  kBools,
};

// The operators that stand for other nodes, and so have no `read`.
enum class Structure : uint8_t {
  kNone,
  kIf,
  kLoop,
  kScan,
  kGradient,
  kCall,        // Of one of the model's functions.
  kCustomRule,  // (a call's inputs, its results) -> the results, with the rule in graph `backward`.
};

class UniqueNames;

struct Operator {
  absl::string_view domain;  // Empty for ONNX's own.
  absl::string_view name;
  // Runs once, on import. What it returns must own all that it needs.
  Lowering (*read)(NodeReader&) = nullptr;
  Arity inputs;
  Arity outputs;
  Takes takes = Takes::kAny;
  std::vector<int> known_inputs;  // See Node.
  bool reads_only_types = false;  // Likewise.

  // Evidence for which initializers train: the inputs where a layer has its weights, and those that
  // are settings or carry no gradient.
  std::vector<int> weight_inputs;
  std::vector<int> fixed_inputs;

  Structure structure = Structure::kNone;
  // In place of `read`, for an operator that is better said in other nodes: it appends those, which
  // may be of operators that no file can name. One whose output's size depends on data, say, is a
  // node that counts and then one that takes the count as a known input.
  absl::Status (*expand)(const OnnxNode&, UniqueNames&, std::vector<OnnxNode>&) = nullptr;
  // Whether it draws random numbers. Its lowering then gets a uint64 key after all its `inputs`.
  bool draws = false;
  // What a user should know that ONNX's specification does not say, for docs/operators.md.
  absl::string_view note;
  absl::string_view family;  // Set by AllOperators.
};

// `read` for an operator with no attributes.
template <auto kLower>
Lowering Plain(NodeReader& /*node*/) {
  return kLower;
}

// Those of every family in operators/families.h.
const std::vector<Operator>& AllOperators();
const Operator& OperatorFor(Structure structure);
// Among those of both kinds that a file can name. Null if there is none.
const Operator* FindOperator(absl::string_view domain, absl::string_view name);

// "Gemm", "ai.gradwire.Swish"
std::string QualifiedName(absl::string_view domain, absl::string_view name);

// `what` is "input" or "output".
absl::Status CheckArity(const char* what, const Strings& names, Arity arity);

// Checks the node against its operator. Errors do not name the node.
absl::StatusOr<Node> MakeNode(const OnnxNode& node);

}  // namespace gradwire
