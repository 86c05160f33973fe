#include "engine/plugins/conformance/cases.h"

#include <array>
#include <utility>

#include "engine/autodiff/linearize.h"
#include "engine/program/ops.h"
#include "engine/program/window.h"

namespace gradwire {
namespace {

using Cases = std::vector<ConformanceCase>;

// Sizes around a 32-byte block, and one of many tiles with a tail.
void AddElementwise(Op op, Cases& cases) {
  const auto [operands, domain] = SignatureOf(op);
  if (domain != Domain::kFloats && domain != Domain::kNumbers) return;
  // These jump, so a difference in the last bit can change the result.
  if (op == Op::kRem || op == Op::kGeneralReluSlope) return;
  const bool needs_positive = op == Op::kSqrt || op == Op::kLog || op == Op::kLog1p ||
                              op == Op::kPow || op == Op::kDiv || op == Op::kAdamUpdate;
  const auto formula = [op](ValueSpan in) { return Values{Apply(op, in)}; };
  for (const Dims& shape : {Dims{7}, Dims{3, 1667}}) {
    cases.push_back({Name(op), std::vector(operands, shape), formula, needs_positive});
  }
  if (op != Op::kAdd && op != Op::kSwish && op != Op::kZeroMul) return;
  for (const Dims& other : {Dims{}, Dims{33}, Dims{5, 70, 1}, Dims{70, 1}}) {
    cases.push_back({absl::StrCat(Name(op), ", broadcast"), {{5, 70, 33}, other}, formula});
  }
}

void AddProducts(Cases& cases) {
  for (const auto& [m, n, k] : {std::array<int64_t, 3>{1, 1, 1}, {5, 3, 7}, {67, 130, 150}}) {
    for (const bool ta : {false, true}) {
      for (const bool tb : {false, true}) {
        cases.push_back({"MatMul",
                         {ta ? Dims{k, m} : Dims{m, k}, tb ? Dims{n, k} : Dims{k, n}},
                         [=](ValueSpan in) { return Values{MatMul(in[0], in[1], ta, tb)}; }});
      }
    }
  }
  for (const Dims& b : {Dims{9, 4}, Dims{3, 9, 4}}) {
    cases.push_back({"MatMul, batched", {{3, 5, 9}, b}, [](ValueSpan in) {
                       return Values{MatMul(in[0], in[1])};
                     }});
  }
}

// The value, and its gradient for every input: many operations, with many results.
ConformanceCase WithGradients(std::string name, std::vector<Dims> shapes,
                              std::function<Value(ValueSpan)> function) {
  const auto formula = [function = std::move(function)](ValueSpan in) {
    Builder inner;
    Values inputs;
    Positions all;
    for (const Value input : in) {
      all.push_back(static_cast<int32_t>(inputs.size()));
      inputs.push_back(inner.Input(input.type()));
    }
    const ProgramPtr program = inner.Build({function(inputs)}).value();
    Values results = in[0].builder().Inline(*program, in);
    results.append_range(Vjp(in[0].builder(), *program, in, all, results));
    return results;
  };
  return {std::move(name) + ", with gradients", std::move(shapes), formula};
}

void AddLayers(Cases& cases) {
  cases.push_back(WithGradients("two layers", {{9, 12}, {12, 20}, {20}, {20, 3}}, [](ValueSpan in) {
    const Value hidden = MatMul(in[0], in[1] * 0.25) + in[2];
    return MatMul(Apply(Op::kSwish, {hidden, ScalarLike(hidden, 1)}), in[3] * 0.25);
  }));
  cases.push_back(
      WithGradients("softmax", {{6, 11}}, [](ValueSpan in) { return Softmax(in[0], 1); }));
  cases.push_back(
      WithGradients("sums", {{4, 5, 6}}, [](ValueSpan in) { return Sum(in[0], {0, 2}); }));
  cases.push_back(WithGradients("slices", {{6, 8}}, [](ValueSpan in) {
    return Exp(Concat(
        {Slice(in[0], 1, 1, 3, 2), Transpose(Slice(Slice(in[0], 1, 0, 6), 0, 0, 2), {1, 0})}, 1));
  }));
  const Window window{{{3, 2, 1, 1, 1}, {3, 1, 1, 1, 0}}};
  cases.push_back(WithGradients("convolution", {{2, 3, 9, 8}, {4, 3, 3, 3}}, [=](ValueSpan in) {
    return Convolution(in[0], in[1] * 0.25, window);
  }));
  cases.push_back(WithGradients("max-pooling", {{2, 3, 9, 8}},
                                [=](ValueSpan in) { return MaxPool(in[0], window); }));
}

}  // namespace

std::vector<ConformanceCase> ConformanceCases() {
  Cases cases;
  for (int op = 0; IsElementwise(static_cast<Op>(op)); ++op)
    AddElementwise(static_cast<Op>(op), cases);
  AddProducts(cases);
  AddLayers(cases);
  return cases;
}

}  // namespace gradwire
