// Einsum, as one matrix product after another.
#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "engine/onnx/operators/common.h"
#include "engine/onnx/operators/families.h"
#include "engine/onnx/operators/matrix_product.h"

namespace gradwire {
namespace {

constexpr int kMaxOperands = 64;  // Choosing their order takes the cube of this.
constexpr char kEllipsis = '*';

// One character for each axis. Those under an ellipsis are numbered from its end: 1, 2, ...
using Labels = std::string;

struct Equation {
  std::vector<Labels> inputs;  // With kEllipsis, as is the output.
  Labels output;
};

// What an equation without an arrow gives: the letters that it uses once, in order.
Labels ImplicitOutput(const Labels& inputs) {
  Labels output(1, kEllipsis);
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(inputs, letter) == 1) output += letter;
  }
  return output;
}

std::optional<Equation> Parse(const std::string& text) {
  const std::vector<std::string> sides =
      absl::StrSplit(absl::StrReplaceAll(text, {{" ", ""}, {"...", "*"}, {"*", "?"}}), "->");
  const Equation equation{absl::StrSplit(sides[0], ','),
                          sides.size() > 1 ? sides[1] : ImplicitOutput(sides[0])};
  const auto is_term = [](const Labels& term) {
    return term.size() <= kMaxRank + 1 && std::ranges::count(term, kEllipsis) <= 1 &&
           std::ranges::all_of(term,
                               [](char c) { return c == kEllipsis || absl::ascii_isalpha(c); });
  };
  const auto is_result = [&](char label) {
    return std::ranges::count(equation.output, label) == 1 &&
           (label == kEllipsis || sides[0].contains(label));
  };
  const bool valid = sides.size() <= 2 && std::ranges::all_of(equation.inputs, is_term) &&
                     is_term(equation.output) && std::ranges::all_of(equation.output, is_result);
  return valid ? std::optional(equation) : std::nullopt;
}

Labels WithEllipsisOf(Labels labels, int64_t axes) {
  const size_t position = labels.find(kEllipsis);
  if (position == Labels::npos) return labels;
  Labels numbered;
  for (; axes > 0; --axes) numbered += static_cast<char>(axes);
  return labels.replace(position, 1, numbered);
}

// Those of `labels` that are among `others`, or else those that are not.
Labels FilterLabels(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](char label) { return others.contains(label) != among; });
  return labels;
}

// A tensor with a distinct label on each axis, and no axis of size 1.
struct Term {
  Value value;
  Labels labels;
};

class Contraction {
 public:
  Contraction(const Equation& equation, const NodeInputs& in) : builder_(in.builder) {
    int64_t widest = 0;
    for (size_t i = 0; i < equation.inputs.size() && builder_.ok(); ++i) {
      const int64_t open_axes = in[i].rank() + 1 - std::ssize(equation.inputs[i]);
      const Labels labels = WithEllipsisOf(equation.inputs[i], open_axes);
      if (equation.inputs[i].contains(kEllipsis)) widest = std::max(widest, open_axes);
      if (std::ssize(labels) == in[i].rank()) {
        Add(in[i], labels);
      } else {
        builder_.Invalid("the equation does not fit input ", i, ", of rank ", in[i].rank());
      }
    }
    output_ = WithEllipsisOf(equation.output, widest);
  }

  Value Run() {
    while (terms_.size() > 1 && builder_.ok()) {
      const Term first = Take(0);
      const Term second = Take(CheapestPartnerOf(first));
      terms_.insert(terms_.begin(), Multiply(first, second));
    }
    if (!builder_.ok()) return builder_.Fail(absl::OkStatus());
    const Term result = SumAllBut(terms_[0], output_);
    return Reshape(Ordered(result, FilterLabels(output_, result.labels, true)), ShapeOf(output_));
  }

 private:
  // Drops the axes that broadcast, and takes the diagonal of those that share a label.
  void Add(Value x, const Labels& labels) {
    Term term;
    const Dims dense = StridesOf(x.shape());
    std::map<char, int64_t> strides;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const char label = labels[axis];
      const int64_t size = x.shape()[axis];
      int64_t& known = sizes_.try_emplace(label, 1).first->second;
      if (size != x.shape()[labels.find(label)] || (size != 1 && known != 1 && size != known)) {
        builder_.Invalid("axes of sizes ", known, " and ", size, " have the same label");
        return;
      }
      if (size == 1) continue;
      known = size;
      if (!term.labels.contains(label)) term.labels += label;
      strides[label] += dense[axis];
    }
    const Dims shape = ShapeOf(term.labels);
    if (Product(shape) != x.size()) {
      Value positions = Full(builder_, {DType::kInt64, shape}, 0);
      for (int axis = 0; axis < std::ssize(shape) && builder_.ok(); ++axis) {
        positions = positions +
                    IndexAlong(positions, axis) * static_cast<double>(strides[term.labels[axis]]);
      }
      x = Gather(Reshape(x, {x.size()}), positions, 0);
    }
    term.value = Reshape(x, shape);
    terms_.push_back(std::move(term));
  }

  Term Take(size_t index) {
    Term term = terms_[index];
    terms_.erase(terms_.begin() + static_cast<int64_t>(index));
    return term;
  }

  Dims ShapeOf(const Labels& labels) const {
    Dims shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  // The labels that the output or a waiting term has, other than the one at `skipped`.
  Labels Needed(size_t skipped = kMaxOperands) const {
    Labels needed = output_;
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i != skipped) needed += FilterLabels(terms_[i].labels, needed, false);
    }
    return needed;
  }

  // The waiting term whose product with `term` is the smallest.
  size_t CheapestPartnerOf(const Term& term) const {
    std::vector<double> sizes(terms_.size(), 1);
    for (size_t i = 0; i < terms_.size(); ++i) {
      const Labels both = term.labels + FilterLabels(terms_[i].labels, term.labels, false);
      for (const int64_t size : ShapeOf(FilterLabels(both, Needed(i), true))) {
        sizes[i] *= static_cast<double>(size);
      }
    }
    return std::ranges::min_element(sizes) - sizes.begin();
  }

  Term SumAllBut(const Term& term, const Labels& kept) const {
    const Labels labels = FilterLabels(term.labels, kept, true);
    const Value sum = Sum(term.value, AxesOf(term, FilterLabels(term.labels, kept, false)));
    return {Reshape(sum, ShapeOf(labels)), labels};
  }

  static Dims AxesOf(const Term& term, const Labels& labels) {
    Dims axes;
    for (const char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
    return axes;
  }

  static Value Ordered(const Term& term, const Labels& order) {
    return Transpose(term.value, AxesOf(term, order));
  }

  // The term as matrices [batch, rows, columns], and whether they are stored transposed.
  std::pair<Value, bool> AsMatrices(const Term& term, const Labels& batch, Labels rows,
                                    Labels columns) const {
    const bool transposed = !term.labels.empty() && rows.contains(term.labels.back());
    if (transposed) std::swap(rows, columns);
    Dims shape = {Product(ShapeOf(rows)), Product(ShapeOf(columns))};
    if (!batch.empty()) shape.insert(shape.begin(), Product(ShapeOf(batch)));
    return {Reshape(Ordered(term, batch + rows + columns), shape), transposed};
  }

  Term Multiply(const Term& first, const Term& second) const {
    const Labels needed = Needed();
    const Term a = SumAllBut(first, needed + second.labels);
    const Term b = SumAllBut(second, needed + first.labels);
    const Labels shared = FilterLabels(a.labels, b.labels, true);
    const Labels batch = FilterLabels(shared, needed, true);
    const Labels summed = FilterLabels(shared, needed, false);
    const Labels rows = FilterLabels(a.labels, shared, false);
    const Labels columns = FilterLabels(b.labels, shared, false);
    const auto [left, transpose_left] = AsMatrices(a, batch, rows, summed);
    const auto [right, transpose_right] = AsMatrices(b, batch, summed, columns);
    const Labels labels = batch + rows + columns;
    if (!summed.empty()) {
      const Value product = NumberMatMul(left, right, transpose_left, transpose_right);
      return {Reshape(product, ShapeOf(labels)), labels};
    }
    const int64_t count = Product(ShapeOf(batch));
    const Value product = Reshape(left, {count, Product(ShapeOf(rows)), 1}) *
                          Reshape(right, {count, 1, Product(ShapeOf(columns))});
    return {Reshape(product, ShapeOf(labels)), labels};
  }

  Builder& builder_;
  std::vector<Term> terms_;  // Waiting to be multiplied.
  std::map<char, int64_t> sizes_;
  Labels output_;
};

Lowering ReadEinsum(NodeReader& node) {
  const auto text = node.Required<std::string>("equation");
  const std::optional<Equation> parsed = Parse(text);
  if (!parsed) node.Invalid("'", absl::CHexEscape(text.substr(0, 100)), "' is not an equation");
  return [equation = parsed.value_or(Equation())](const NodeInputs& in) {
    if (in.values.size() != equation.inputs.size() || std::ranges::contains(in.values, Value())) {
      return in.builder.Invalid("the equation takes ", equation.inputs.size(), " inputs");
    }
    return Contraction(equation, in).Run();
  };
}

}  // namespace

std::vector<Operator> EinsumOperators() {
  return {{.name = "Einsum",
           .read = ReadEinsum,
           .inputs = {1, kMaxOperands},
           .weight_inputs = {0, 1},
           .note = "At most 64 inputs."}};
}

}  // namespace gradwire
