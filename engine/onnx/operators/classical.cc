// The linear models and the preprocessing of ai.onnx.ml. Most give float32 for any input.
#include "engine/onnx/operators/classical.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"

namespace gradwire {
namespace {

using Floats = std::vector<float>;

template <typename List>
Tensor VectorOf(const List& list) {
  return Tensor::Of<typename List::value_type>({std::ssize(list)}, list);
}

// A list of floats that is an attribute, until LiftCoefficients makes it the input at `position`.
class Coefficients {
 public:
  Coefficients(NodeReader& node, const std::string& name, size_t position) : position_(position) {
    const Floats list = node.Optional<Floats>(name).value_or(Floats());
    if (!list.empty()) attribute_ = VectorOf(list);
  }

  // Absent if the node gives none.
  Value operator()(const NodeInputs& in) const {
    if (in.has(position_)) return in[position_];
    return attribute_ ? in.builder.Constant(attribute_) : Value();
  }

 private:
  size_t position_;
  Tensor attribute_;
};

Value AsFloat(Value x) { return Cast(x, DType::kFloat32); }

// float32[examples, features]. A vector is one example.
Value AsExamples(Value x) {
  if (x.rank() == 0) return x.builder().Invalid("the input must have an axis of features");
  return AsFloat(AsMatrix(x, x.rank() > 1 ? 1 : 0));
}

// Fails the builder unless the list has one number, or one for each feature.
Value PerFeature(Value list, Value x, const char* name) {
  const int64_t features = x.rank() > 0 ? x.shape().back() : 1;
  if (list.size() == 1) return Reshape(list, {});
  if (list.size() == features) return list;
  return x.builder().Invalid("'", name, "' has ", list.size(), " numbers for ", features,
                             " features");
}

class LinearModel {
 public:
  explicit LinearModel(NodeReader& node)
      : coefficients_(node, "coefficients", 1),
        intercepts_(node, "intercepts", 2),
        transform_(node.Choice("post_transform",
                               {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"})) {
    if (transform_ == "SOFTMAX_ZERO" || transform_ == "PROBIT") {
      node.Fail(absl::UnimplementedError("post_transform " + transform_ + " is not supported"));
    }
  }

  // [examples, columns], where the coefficients have a row for each column.
  Value Scores(const NodeInputs& in) const {
    const Value x = AsExamples(in[0]);
    if (!in.builder.ok()) return x;
    const Value coefficients = coefficients_(in);
    const int64_t count = coefficients ? coefficients.size() : 0;
    const int64_t features = x.shape()[1];
    if (count == 0 || features == 0 || count % features != 0) {
      return in.builder.Invalid(count, " coefficients do not suit ", features, " features");
    }
    const int64_t columns = count / features;
    const Value product = MatMul(x, Reshape(coefficients, {columns, features}), false, true);
    const Value intercepts = intercepts_(in);
    if (!intercepts) return product;
    if (intercepts.size() == columns) return product + intercepts;
    return in.builder.Invalid("there are ", intercepts.size(), " intercepts, but ", count,
                              " coefficients for ", features, " features");
  }

  Value Transformed(Value scores) const {
    if (transform_ == "NONE") return scores;
    return transform_ == "SOFTMAX" ? Softmax(scores, -1) : Sigmoid(scores);
  }

 private:
  Coefficients coefficients_;
  Coefficients intercepts_;
  std::string transform_;
};

Value WithColumns(Value scores, int64_t columns, const char* what) {
  if (!scores.builder().ok() || scores.shape()[1] == columns) return scores;
  return scores.builder().Invalid("the coefficients give ", scores.shape()[1], " scores for ",
                                  columns, " ", what);
}

Lowering ReadLinearRegressor(NodeReader& node) {
  const LinearModel model(node);
  const int64_t targets = node.Int("targets", 1);
  return [=](const NodeInputs& in) {
    return model.Transformed(WithColumns(model.Scores(in), targets, "targets"));
  };
}

Lowering ReadLinearClassifier(NodeReader& node) {
  const LinearModel model(node);
  node.Int("multi_class", 0);  // It tells how the model was fitted, and changes no result.
  if (node.Optional<Strings>("classlabels_strings")) {
    node.Fail(absl::UnimplementedError("class labels must be integers, not strings"));
  }
  const Tensor labels = VectorOf(node.Required<Dims>("classlabels_ints"));
  return [=](const NodeInputs& in) -> Lowered {
    Value scores = model.Scores(in);
    if (in.builder.ok() && scores.shape()[1] == 1 && labels.size() == 2) {
      scores = Concat({-scores, scores}, 1);
    }
    scores = WithColumns(scores, labels.size(), "classes");
    if (!in.builder.ok()) return scores;
    const Value best = Squeeze(ArgMax(scores, 1), {1});
    return Values{Gather(in.builder.Constant(labels), best, 0), model.Transformed(scores), scores};
  };
}

Lowering ReadScaler(NodeReader& node) {
  const Coefficients offset(node, "offset", 1);
  const Coefficients scale(node, "scale", 2);
  return [=](const NodeInputs& in) {
    Value x = in[0].dtype() == DType::kFloat64 ? in[0] : AsFloat(in[0]);
    if (const Value list = offset(in)) x = x - PerFeature(Cast(list, x.dtype()), x, "offset");
    if (const Value list = scale(in)) x = x * PerFeature(Cast(list, x.dtype()), x, "scale");
    return AsFloat(x);
  };
}

Lowering ReadNormalizer(NodeReader& node) {
  const std::string norm = node.Choice("norm", {"MAX", "L1", "L2"});
  return [=](const NodeInputs& in) {
    const Value x = AsFloat(in[0]);
    const Value terms = norm == "L2" ? x * x : Apply(Op::kAbs, {x});
    const Value total = norm == "MAX" ? Reduce(Op::kReduceMax, x, {-1}) : Sum(terms, {-1});
    // A row whose norm is 0 stays as it is.
    const Value divisor = OneForZero(total);
    return x / (norm == "L2" ? Sqrt(divisor) : divisor);
  };
}

Lowering ReadBinarizer(NodeReader& node) {
  const double threshold = node.Float("threshold", 0);
  return [=](const NodeInputs& in) {
    const Value x = in[0].dtype() == DType::kFloat32 ? in[0] : Cast(in[0], DType::kFloat64);
    return Cast(Less(threshold, x), in[0].dtype());
  };
}

Lowering ReadImputer(NodeReader& node) {
  const std::optional<Floats> floats = node.Optional<Floats>("imputed_value_floats");
  const std::optional<Dims> integers = node.Optional<Dims>("imputed_value_int64s");
  if (floats.has_value() == integers.has_value()) {
    node.Invalid("it needs one of 'imputed_value_floats' and 'imputed_value_int64s'");
  }
  const double missing_float = node.Float("replaced_value_float", 0);
  const int64_t missing_integer = node.Int("replaced_value_int64", 0);
  const Tensor imputed = floats ? VectorOf(*floats) : VectorOf(integers.value_or(Dims()));
  const Tensor missing = floats ? Tensor::Scalar(DType::kFloat32, missing_float)
                                : Tensor::Of<int64_t>({}, {missing_integer});
  return [=](const NodeInputs& in) {
    const Value x = in[0];
    const auto like_x = [&](const Tensor& tensor) {
      return Cast(in.builder.Constant(tensor), x.dtype());
    };
    const Value values = PerFeature(like_x(imputed), x, "imputed_value");
    if (std::isnan(missing.DoubleAt(0))) return Select(Equal(x, x), x, values);
    return Select(Equal(x, like_x(missing)), values, x);
  };
}

Value ArrayFeatureExtractor(const NodeInputs& in) {
  const Value x = in[0].rank() == 1 ? Reshape(in[0], {1, in[0].size()}) : in[0];
  return Gather(x, Reshape(in[1], {in[1].size()}), -1);
}

// Each input is cut, or filled with zeros, to its stated number of features.
Lowering ReadFeatureVectorizer(NodeReader& node) {
  const auto widths = node.Required<Dims>("inputdimensions");
  return [=](const NodeInputs& in) {
    if (widths.size() != in.values.size() || std::ranges::min(widths) < 0) {
      return in.builder.Invalid("'inputdimensions' must have a size for each of the ",
                                in.values.size(), " inputs, not ", ToString(widths));
    }
    Values parts;
    for (size_t i = 0; i < widths.size(); ++i) {
      const Value x = AsExamples(in[i]);
      if (!in.builder.ok()) return x;
      const int64_t kept = std::min(x.shape()[1], widths[i]);
      parts.push_back(Slice(x, 1, 0, kept));
      parts.push_back(Full(in.builder, {x.dtype(), {x.shape()[0], widths[i] - kept}}, 0));
    }
    return Concat(parts, 1);
  };
}

Lowering ReadZipMap(NodeReader& node) {
  node.Optional<Dims>("classlabels_int64s");
  node.Optional<Strings>("classlabels_strings");
  return [](const NodeInputs& in) { return AsExamples(in[0]); };
}

// An operator as it is with two of its attributes for inputs.
struct Lifting {
  Operator op;
  std::array<const char*, 2> attributes;
};

const Lifting* FindLifting(const Operator& op) {
  const auto lifted = [](absl::string_view name, bool trains) {
    Operator copy = *FindOperator(kClassicalDomain, name);
    copy.inputs.max = 3;
    (trains ? copy.weight_inputs : copy.fixed_inputs) = {1, 2};
    if (name == "LinearClassifier") copy.outputs.max = 3;
    return copy;
  };
  static const std::array<Lifting, 3> liftings = {{
      {lifted("LinearClassifier", true), {"coefficients", "intercepts"}},
      {lifted("LinearRegressor", true), {"coefficients", "intercepts"}},
      {lifted("Scaler", false), {"offset", "scale"}},
  }};
  const auto* found =
      std::ranges::find(liftings, op.name, [](const Lifting& each) { return each.op.name; });
  return op.domain == kClassicalDomain && found != liftings.end() ? found : nullptr;
}

}  // namespace

std::vector<LiftedAttribute> LiftCoefficients(OnnxGraph& graph) {
  std::vector<LiftedAttribute> lifted;
  for (OnnxNode& node : graph.nodes) {
    const Lifting* lifting = FindLifting(*node.op);
    // A malformed node is left for MakeNode to refuse.
    if (lifting == nullptr || !CheckArity("input", node.inputs, node.op->inputs).ok() ||
        !CheckArity("output", node.outputs, node.op->outputs).ok()) {
      continue;
    }
    node.op = &lifting->op;
    const std::string output = node.outputs[0];
    for (const char* attribute : lifting->attributes) {
      std::string& input = node.inputs.emplace_back();
      const auto entry = node.attributes.find(attribute);
      const auto* list =
          entry == node.attributes.end() ? nullptr : std::get_if<Floats>(&entry->second);
      if (list == nullptr || list->empty()) continue;
      input = absl::StrCat(output, ".", attribute);
      graph.initializers.push_back({input, VectorOf(*list)});
      graph.initializers.back().tensor.buffer().Seal();
      lifted.push_back({output, attribute, input});
      node.attributes.erase(entry);
    }
    if (node.op->outputs.max == 3) {
      node.outputs.resize(2);
      node.outputs.push_back(output + ".logits");
    }
  }
  return lifted;
}

std::vector<Operator> ClassicalOperators() {
  std::vector<Operator> operators = {
      {.name = "ArrayFeatureExtractor", .read = Plain<ArrayFeatureExtractor>, .inputs = {2}},
      {.name = "Binarizer", .read = ReadBinarizer},
      {.name = "FeatureVectorizer", .read = ReadFeatureVectorizer, .inputs = {1, Arity::kVariadic}},
      {.name = "Imputer", .read = ReadImputer},
      {.name = "LinearClassifier",
       .read = ReadLinearClassifier,
       .outputs = {1, 2},
       .note = "Labels are integers. No `SOFTMAX_ZERO` or `PROBIT`."},
      {.name = "LinearRegressor",
       .read = ReadLinearRegressor,
       .note = "No `SOFTMAX_ZERO` or `PROBIT`."},
      {.name = "Normalizer", .read = ReadNormalizer},
      {.name = "Scaler", .read = ReadScaler},
      {.name = "ZipMap",
       .read = ReadZipMap,
       .note = "Gives a plain tensor, with a column for each class."},
  };
  for (Operator& op : operators) op.domain = kClassicalDomain;
  return operators;
}

}  // namespace gradwire
