#include "engine/onnx/operator.h"

#include <algorithm>
#include <utility>

#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

constexpr std::pair<const char*, std::vector<Operator> (*)()> kFamilies[] = {
    {"Arithmetic", ArithmeticOperators},
    {"Trigonometry", TrigonometryOperators},
    {"Logic", LogicOperators},
    {"Bits", BitOperators},
    {"Activations", ActivationOperators},
    {"Values", ValueOperators},
    {"Shapes", ShapeOperators},
    {"Indexing", IndexingOperators},
    {"Scatters", ScatterOperators},
    {"Padding", PaddingOperators},
    {"Rearranging", RearrangingOperators},
    {"Ordering", OrderingOperators},
    {"Reductions", ReductionOperators},
    {"Running totals", CumulativeOperators},
    {"Linear algebra", LinearAlgebraOperators},
    {"Linear algebra", EinsumOperators},
    {"Convolution", ConvolutionOperators},
    {"Pooling", PoolingOperators},
    {"Normalisation", BatchNormalizationOperators},
    {"Normalisation", NormalizationOperators},
    {"Attention", AttentionOperators},
    {"Attention", FlexAttentionOperators},
    {"Attention", LinearAttentionOperators},
    {"Recurrent", RecurrentOperators},
    {"Images", ResizeOperators},
    {"Images", SamplingOperators},
    {"Images", SuppressionOperators},
    {"Images", RegionOperators},
    {"Signals", SignalOperators},
    {"Quantisation", QuantizationOperators},
    {"Quantisation", PackingOperators},
    {"Random", RandomOperators},
    {"Training", LossOperators},
    {"Training", OptimizerOperators},
    {"Sequences", SequenceOperators},
    {"Classical models", ClassicalOperators},
};

const std::vector<Operator>& StructuredOperators() {
  static const std::vector<Operator> operators = {
      {.name = "If", .structure = Structure::kIf},
      {.name = "Loop", .structure = Structure::kLoop},
      {.name = "Scan", .structure = Structure::kScan},
      {.domain = kTrainingDomain, .name = "Gradient", .structure = Structure::kGradient},
      {.structure = Structure::kCall},
      {.structure = Structure::kCustomRule},
  };
  return operators;
}

absl::Status CheckFirstInput(Takes takes, const NodeInputs& in) {
  if (takes == Takes::kAny) return absl::OkStatus();
  const DType dtype = in[0].dtype();
  const auto require = [&](bool fits, const char* expected) {
    return fits ? absl::OkStatus()
                : InvalidArgument("the operator takes ", expected, ", not ", Name(dtype));
  };
  if (takes == Takes::kIntegers) return require(IsInteger(dtype), "integers");
  if (takes == Takes::kBools) return require(dtype == DType::kBool, "bools");
  if (takes == Takes::kFloatsSoFar && IsInteger(dtype)) {
    return absl::UnimplementedError(
        absl::StrCat("only floating-point numbers are supported, not ", Name(dtype)));
  }
  return require(IsFloat(dtype), "floating-point numbers");
}

Values AsValues(Lowered lowered) {
  if (const Value* only = std::get_if<Value>(&lowered)) return {*only};
  return std::get<Values>(std::move(lowered));
}

}  // namespace

const std::vector<Operator>& AllOperators() {
  static const std::vector<Operator> operators = [] {
    std::vector<Operator> all;
    for (const auto& [family, rows] : kFamilies) {
      for (Operator& op : rows()) all.emplace_back(std::move(op)).family = family;
    }
    return all;
  }();
  return operators;
}

const Operator& OperatorFor(Structure structure) {
  return *std::ranges::find(StructuredOperators(), structure, &Operator::structure);
}

const Operator* FindOperator(absl::string_view domain, absl::string_view name) {
  if (name.empty()) return nullptr;
  for (const auto* operators : {&AllOperators(), &StructuredOperators()}) {
    const auto found = std::ranges::find_if(
        *operators, [&](const Operator& op) { return op.name == name && op.domain == domain; });
    if (found != operators->end()) return &*found;
  }
  return nullptr;
}

std::string QualifiedName(absl::string_view domain, absl::string_view name) {
  return absl::StrCat(domain, domain.empty() ? "" : ".", name);
}

absl::Status CheckArity(const char* what, const Strings& names, Arity arity) {
  const int64_t count = std::ssize(names);
  const bool variadic = arity.max == Arity::kVariadic;
  if (count < arity.min || count > arity.max) {
    std::string expected = absl::StrCat(arity.min);
    if (arity.max != arity.min) expected += variadic ? " or more" : absl::StrCat(" to ", arity.max);
    return InvalidArgument("the number of ", what, "s must be ", expected, ", not ", count);
  }
  for (int64_t position = 0; position < (variadic ? count : arity.min); ++position) {
    if (names[position].empty()) return InvalidArgument(what, " ", position, " is missing");
  }
  return absl::OkStatus();
}

absl::StatusOr<Node> MakeNode(const OnnxNode& node) {
  const Operator& op = *node.op;
  // AddRandomKeys has checked the inputs of a node that draws, and added one.
  if (!op.draws) GW_RETURN_IF_ERROR(CheckArity("input", node.inputs, op.inputs));
  GW_RETURN_IF_ERROR(CheckArity("output", node.outputs, op.outputs));
  NodeReader reader(node);
  Lowering lowering = op.read(reader);
  GW_RETURN_IF_ERROR(reader.Finish());

  Node result{.label = node.label,
              .inputs = node.inputs,
              .outputs = node.outputs,
              .known_inputs = op.known_inputs,
              .reads_only_types = op.reads_only_types};
  result.lower = [lowering = std::move(lowering), takes = op.takes,
                  count = node.outputs.size()](const NodeInputs& in) {
    const Value placeholder = in.builder.Fail(CheckFirstInput(takes, in));
    Values outputs = in.builder.ok() ? AsValues(lowering(in)) : Values();
    outputs.resize(count, placeholder);
    return outputs;
  };
  return result;
}

}  // namespace gradwire
