// Convolution and pooling against their definitions, and the layout pass against its input.
#include "engine/program/window.h"

#include <algorithm>
#include <cmath>

#include "engine/autodiff/batch.h"
#include "engine/autodiff/linearize.h"
#include "engine/compile/fusion.h"
#include "engine/compile/layout.h"
#include "engine/compile/prepare.h"
#include "engine/program/layer.h"
#include "tests/engine/simd_targets.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

// A window over channels-last images.
struct WindowCase {
  int64_t images;
  Dims lengths;
  int64_t group_inputs;
  int64_t group_outputs;
  Window window;

  Dims X() const { return Image(lengths, group_inputs); }
  Dims Y() const { return Image(Places(), group_outputs); }
  Dims W() const {
    Dims shape = {window.groups * group_outputs, group_inputs};
    for (const WindowAxis& axis : window.axes) shape.push_back(axis.size);
    return shape;
  }
  int64_t Taps() const { return Product(DimSpan(W()).subspan(2)); }
  Dims Places() const {
    Dims places;
    for (int i = 0; i < window.rank(); ++i) places.push_back(window.axes[i].Places(lengths[i]));
    return places;
  }
  Dims Image(Dims shape, int64_t group_channels) const {
    shape.insert(shape.begin(), images);
    shape.push_back(window.groups * group_channels);
    return shape;
  }

  // Calls visit(pixel of x, pixel of y, tap) for each tap that falls on the image, in order.
  void ForEachTap(const std::function<void(int64_t, int64_t, int64_t)>& visit) const {
    const Dims places = Places();
    const Dims strides = StridesOf(lengths);
    const int64_t taps = Taps();
    for (int64_t y = 0; y < images * Product(places); ++y) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        int64_t x = y / Product(places) * Product(lengths);
        bool inside = true;
        for (int64_t i = window.rank() - 1, place = y, k = tap; i >= 0; --i) {
          const WindowAxis& axis = window.axes[i];
          const int64_t at =
              place % places[i] * axis.stride + k % axis.size * axis.dilation - axis.pad_before;
          inside = inside && at >= 0 && at < lengths[i];
          x += at * strides[i];
          place /= places[i];
          k /= axis.size;
        }
        if (inside) visit(x, y, tap);
      }
    }
  }

  Tensor Run(Op op, const Dims& shape, const Tensors& operands, bool threaded = true) const {
    const auto formula = [&](const Values& in) {
      return Values{in[0].builder().Emit(op, {in[0].dtype(), shape}, in, window.ToAttributes())};
    };
    return RunProgram(Trace(formula, operands), operands, TestDevice(threaded))[0];
  }

  std::string Describe() const {
    return ToString(X()) + " to " + ToString(Y()) + " by " + ToString(window.ToAttributes());
  }
};

WindowCase DrawCase(std::mt19937& random) {
  const auto draw = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  WindowCase drawn{.images = draw(1, 3), .group_inputs = draw(1, 5), .group_outputs = draw(1, 5)};
  const int64_t kind = draw(0, 4);
  if (kind == 0) drawn.group_inputs = drawn.group_outputs = 1;
  if (kind == 1) drawn.group_inputs = draw(6, 70);
  if (kind == 2) drawn.group_outputs = draw(6, 70);
  drawn.window.groups = kind == 0 ? draw(2, 70) : draw(1, 2);
  const int64_t rank = draw(1, 3);
  for (int64_t i = 0; i < rank; ++i) {
    const WindowAxis axis{draw(1, 5 - rank), draw(1, 3), draw(1, 3), draw(-1, 4), draw(-1, 4)};
    drawn.window.axes.push_back(axis);
    drawn.lengths.push_back(std::max<int64_t>(axis.Length(1), 1) + draw(0, 24 / rank / rank));
  }
  return drawn;
}

std::vector<WindowCase> WindowCases() {
  const WindowAxis same{.size = 3, .pad_before = 1, .pad_after = 1};
  const WindowAxis valid{.size = 3};
  const WindowAxis halving{.size = 7, .stride = 2, .pad_before = 3, .pad_after = 3};
  std::vector<WindowCase> cases = {
      {1, {3, 4}, 150, 70, {.axes = {same, same}}},  // Several slabs and panels.
      {2, {37, 31}, 2, 3, {.axes = {same, same}}},   // Several tiles and parts.
      {1, {2500}, 1, 1, {.axes = {same}, .groups = 3}},
      {2, {15, 13}, 3, 20, {.axes = {halving, halving}}},
      {1, {21, 18}, 17, 19, {.axes = {same, valid}}},
      {2, {15, 13}, 3, 32, {.axes = {halving, halving}}},  // Narrow, in the adjoint.
      {1, {9}, 16, 2, {.axes = {same}, .groups = 2}},
      {1, {5, 4}, 1024, 1, {.axes = {same, same}}},  // Narrow, in several slabs.
  };
  std::mt19937 random(1);
  while (cases.size() < 53) cases.push_back(DrawCase(random));
  return cases;
}

// Small integers, whose sums are exact in any order, and which often tie.
Numbers DrawIntegers(std::mt19937& random, DimSpan shape) {
  Numbers numbers(Product(shape));
  for (double& number : numbers) number = std::uniform_int_distribution(-3, 3)(random);
  return numbers;
}

class WindowKernelTest : public SimdTargetTest {};
GW_ON_EVERY_SIMD_TARGET(WindowKernelTest);

TEST_P(WindowKernelTest, ConvolutionsAreTheirDefinitions) {
  std::mt19937 random(2);
  for (const WindowCase& c : WindowCases()) {
    SCOPED_TRACE(c.Describe());
    const Numbers x = DrawIntegers(random, c.X());
    const Numbers w = DrawIntegers(random, c.W());
    const Numbers y = DrawIntegers(random, c.Y());
    Numbers x_adjoint(x.size());
    Numbers w_adjoint(w.size());
    Numbers convolved(y.size());
    const int64_t inputs = c.X().back();
    const int64_t outputs = c.Y().back();
    const int64_t taps = c.Taps();
    c.ForEachTap([&](int64_t x_pixel, int64_t y_pixel, int64_t tap) {
      for (int64_t output = 0; output < outputs; ++output) {
        const int64_t first = x_pixel * inputs + output / c.group_outputs * c.group_inputs;
        const int64_t in_y = y_pixel * outputs + output;
        for (int64_t input = 0; input < c.group_inputs; ++input) {
          const int64_t in_w = (output * c.group_inputs + input) * taps + tap;
          convolved[in_y] += x[first + input] * w[in_w];
          x_adjoint[first + input] += y[in_y] * w[in_w];
          w_adjoint[in_w] += x[first + input] * y[in_y];
        }
      }
    });
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      const Tensor xs = MakeTensor(dtype, c.X(), x);
      const Tensor ws = MakeTensor(dtype, c.W(), w);
      const Tensor ys = MakeTensor(dtype, c.Y(), y);
      if (dtype == DType::kFloat32) ws.buffer().Seal();
      EXPECT_TRUE(Close(c.Run(Op::kConv, c.Y(), {xs, ws}), convolved, 0));
      EXPECT_TRUE(Close(c.Run(Op::kConvInputAdjoint, c.X(), {ys, ws}), x_adjoint, 0));
      EXPECT_TRUE(Close(c.Run(Op::kConvWeightAdjoint, c.W(), {xs, ys}), w_adjoint, 0));
    }
  }
}

// Of the sizes that take Winograd's method in float32, with squares cut short by every amount.
std::vector<WindowCase> WinogradCases() {
  const WindowAxis same{.size = 3, .pad_before = 1, .pad_after = 1};
  const WindowAxis valid{.size = 3};
  const WindowAxis lopsided{.size = 3, .pad_before = 2, .pad_after = 0};
  return {{1, {16, 16}, 16, 16, {.axes = {same, same}}},
          {3, {13, 10}, 32, 80, {.axes = {same, valid}}},
          {1, {19, 22}, 144, 16, {.axes = {lopsided, same}}},
          {2, {7, 110}, 16, 21, {.axes = {same, lopsided}}}};
}

TEST_P(WindowKernelTest, WinogradIsAsGoodAsFloat32Allows) {
  std::mt19937 random(6);
  for (const WindowCase& c : WinogradCases()) {
    SCOPED_TRACE(c.Describe());
    const auto check = [&](Op op, const Dims& from, const Dims& to) {
      const Tensor image = RandomTensor(random, {DType::kFloat32, from});
      // So that the results are of about size 1.
      const double bound = 1 / std::sqrt(static_cast<double>(from.back()));
      const Tensor w = RandomTensor(random, {DType::kFloat32, c.W()}, -bound, bound);
      const Tensor exact = c.Run(op, to, {F64(from, ToNumbers(image)), F64(c.W(), ToNumbers(w))});
      const Tensor threaded = c.Run(op, to, {image, w});
      EXPECT_TRUE(Close(threaded, ToNumbers(exact), 1e-5));
      EXPECT_TRUE(Close(threaded, c.Run(op, to, {image, w}, false), 0));
    };
    check(Op::kConv, c.X(), c.Y());
    check(Op::kConvInputAdjoint, c.Y(), c.X());
  }
}

TEST_P(WindowKernelTest, WinogradSumsTheGradientOfTheWeights) {
  std::mt19937 random(8);
  std::vector<WindowCase> cases = WinogradCases();
  cases[0].images = 19;  // Several parts.
  for (const WindowCase& c : cases) {
    SCOPED_TRACE(c.Describe());
    const Tensor x = RandomTensor(random, {DType::kFloat32, c.X()});
    const double bound =
        3 / std::sqrt(static_cast<double>(x.size()) / static_cast<double>(c.X().back()));
    const Tensor y = RandomTensor(random, {DType::kFloat32, c.Y()}, -bound, bound);
    const auto sum = [&](const Tensors& operands, bool threaded = true) {
      return c.Run(Op::kConvWeightAdjoint, c.W(), operands, threaded);
    };
    const Tensor exact = sum({F64(c.X(), ToNumbers(x)), F64(c.Y(), ToNumbers(y))});
    EXPECT_TRUE(Close(sum({x, y}), ToNumbers(exact), 1e-5));
    EXPECT_TRUE(Close(sum({x, y}), sum({x, y}, false), 0));
  }
}

TEST_P(WindowKernelTest, WeightsThatSparseImagesDoNotReachHaveNoGradient) {
  std::mt19937 random(9);
  const WindowCase c = WinogradCases()[0];
  const auto sparse = [&](const Dims& shape) {
    Numbers numbers = ToNumbers(RandomTensor(random, {DType::kFloat32, shape}));
    for (double& number : numbers) number *= random() % 24 == 0 ? 1 : 0;
    return numbers;
  };
  const auto zeros = [&](DType dtype, const Numbers& x, const Numbers& y) {
    const Tensors operands = {MakeTensor(dtype, c.X(), x), MakeTensor(dtype, c.Y(), y)};
    return std::ranges::count(ToNumbers(c.Run(Op::kConvWeightAdjoint, c.W(), operands)), 0);
  };
  for (int draw = 0; draw < 20; ++draw) {
    const Numbers x = sparse(c.X());
    const Numbers y = sparse(c.Y());
    EXPECT_GT(zeros(DType::kFloat64, x, y), 1000);
    EXPECT_EQ(zeros(DType::kFloat32, x, y), zeros(DType::kFloat64, x, y));
  }
}

TEST(WindowTest, AnInfinityReachesOnlyTheWindowsOverIt) {
  const WindowCase c = WinogradCases()[0];
  Numbers x(Product(c.X()));
  x[(5 * c.lengths[1] + 5) * c.group_inputs] = HUGE_VAL;
  const Numbers y =
      ToNumbers(c.Run(Op::kConv, c.Y(), {F32(c.X(), x), F32(c.W(), Numbers(Product(c.W()), 1))}));
  const int64_t reached = c.Taps() * c.group_outputs;
  EXPECT_EQ(std::ranges::count(y, HUGE_VAL), reached);
  EXPECT_EQ(std::ranges::count(y, 0), std::ssize(y) - reached);
  const Numbers w = ToNumbers(
      c.Run(Op::kConvWeightAdjoint, c.W(), {F32(c.X(), x), F32(c.Y(), Numbers(y.size(), 1))}));
  EXPECT_EQ(std::ranges::count(w, HUGE_VAL), reached);
}

using Finisher = std::function<Value(Value)>;

Value Rectified(Value y) { return Apply(Op::kRelu, {y}); }

// The input gradient of a convolution and what follows it, in the sizes that Winograd's method
// takes, is the same in float32 as in float64.
testing::AssertionResult DecidesAsFloat64Does(const Numbers& x, const Numbers& w,
                                              const Finisher& finish = Rectified, int64_t pad = 1) {
  const WindowAxis axis{.size = 3, .pad_before = pad, .pad_after = pad};
  const auto total = [&](const Values& in) {
    const Value y = finish(Convolution(in[0], in[1], {.axes = {axis, axis}}));
    return Values{Sum(y, AllAxes(y))};
  };
  const auto gradient_in = [&](DType dtype) {
    const Tensors inputs = {MakeTensor(dtype, {1, 16, 16, 16}, x),
                            MakeTensor(dtype, {16, 16, 3, 3}, w)};
    const ProgramPtr forward = Trace(total, inputs);
    const auto backward = [&](const Values& in) {
      const Value one = Full(in[0].builder(), {dtype, {1, 1, 1, 1}}, 1);
      return Vjp(in[0].builder(), *forward, in, {0}, {one});
    };
    return ToNumbers(Compute(backward, inputs));
  };
  return Close(gradient_in(DType::kFloat32), gradient_in(DType::kFloat64), 1e-4);
}

TEST(WindowTest, TiesAndZerosStayExactWhereTheyDecideADerivative) {
  std::mt19937 random(7);
  const Numbers w = ToNumbers(RandomTensor(random, {DType::kFloat32, {16, 16, 3, 3}}));
  const Numbers x = ToNumbers(RandomTensor(random, {DType::kFloat32, {16, 16, 16}}));
  EXPECT_TRUE(DecidesAsFloat64Does(x, w));
  EXPECT_TRUE(DecidesAsFloat64Does(x, w, Rectified, 3));

  Numbers blank(x.size());
  blank[5 * 16 + 5] = 0.7F;
  EXPECT_TRUE(DecidesAsFloat64Does(blank, w));

  const Numbers flat(x.size(), 0.5);
  const WindowAxis halving{.size = 2, .stride = 2};
  for (const Finisher& finish : std::vector<Finisher>{
           [&](Value y) { return MaxPool(y, {.axes = {halving, halving}}); },
           [](Value y) { return Rectified(Normalize(y, 2, {.epsilon = 1e-5})); },
           [](Value y) { return Rectified(y - Reduce(Op::kReduceMin, y, {2, 3})); }}) {
    EXPECT_TRUE(DecidesAsFloat64Does(flat, w, finish, 0));
  }

  Numbers sparse = x;
  for (double& number : sparse) number = std::max(number, -0.5) + 0.5;
  Numbers pruned(w.size());
  for (size_t i = 4; i < w.size(); i += size_t{17} * 9) pruned[i] = w[i];
  EXPECT_TRUE(DecidesAsFloat64Does(sparse, pruned));

  Numbers signs = w;
  for (double& number : signs) number = std::copysign(1, number);
  EXPECT_TRUE(DecidesAsFloat64Does(DrawIntegers(random, {16, 16, 16}), signs));
}

TEST_P(WindowKernelTest, MaxPoolsTakeTheFirstMaximumOrNaN) {
  std::mt19937 random(3);
  for (WindowCase c : WindowCases()) {
    c.group_outputs = c.group_inputs;
    SCOPED_TRACE(c.Describe());
    Numbers x = DrawIntegers(random, c.X());
    for (size_t i = 5; i < x.size(); i += 23) x[i] = std::nan("");
    const Numbers v = DrawIntegers(random, c.X());
    const Numbers y = DrawIntegers(random, c.Y());
    const int64_t channels = c.X().back();
    std::vector<int64_t> chosen(y.size(), -1);
    c.ForEachTap([&](int64_t x_pixel, int64_t y_pixel, int64_t /*tap*/) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        int64_t& best = chosen[y_pixel * channels + channel];
        const int64_t next = x_pixel * channels + channel;
        if (best < 0 || (!std::isnan(x[best]) && !(x[next] <= x[best]))) best = next;
      }
    });
    Numbers pooled(y.size(), -HUGE_VAL);
    Numbers picked(y.size());
    Numbers spread(x.size());
    for (size_t i = 0; i < y.size(); ++i) {
      if (chosen[i] < 0) continue;
      pooled[i] = x[chosen[i]];
      picked[i] = v[chosen[i]];
      spread[chosen[i]] += y[i];
    }
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      const Tensor xs = MakeTensor(dtype, c.X(), x);
      EXPECT_TRUE(Close(c.Run(Op::kMaxPool, c.Y(), {xs}), pooled, 0));
      EXPECT_TRUE(
          Close(c.Run(Op::kMaxPoolPick, c.Y(), {xs, MakeTensor(dtype, c.X(), v)}), picked, 0));
      EXPECT_TRUE(
          Close(c.Run(Op::kMaxPoolSpread, c.X(), {xs, MakeTensor(dtype, c.Y(), y)}), spread, 0));
    }
  }
}

TEST(WindowTest, ThreadsChangeNoBit) {
  std::mt19937 random(4);
  for (const WindowCase& c : WindowCases()) {
    SCOPED_TRACE(c.Describe());
    const Tensor x = RandomTensor(random, {DType::kFloat32, c.X()});
    const Tensor w = RandomTensor(random, {DType::kFloat32, c.W()});
    const Tensor y = RandomTensor(random, {DType::kFloat32, c.Y()});
    const auto expect_same = [&](Op op, const Dims& shape, const Tensors& operands) {
      EXPECT_TRUE(Close(c.Run(op, shape, operands), c.Run(op, shape, operands, false), 0));
    };
    expect_same(Op::kConv, c.Y(), {x, w});
    expect_same(Op::kConvInputAdjoint, c.X(), {y, w});
    expect_same(Op::kConvWeightAdjoint, c.W(), {x, y});
  }
}

// A residual block, a gate, a skip connection and an upsampling, all on [N, C, H, W].
Values Network(const Values& in) {
  const WindowAxis same{.size = 3, .pad_before = 1, .pad_after = 1};
  const WindowAxis halving{.size = 2, .stride = 2};
  const Window window{.axes = {same, same}};
  const Value first = Apply(Op::kTanh, {Convolution(in[0], in[1], window) + in[2]});
  const Value second = Convolution(first, in[1], window) + first;
  const Value gated = second * Sigmoid(Mean(second, {2, 3}));
  const Value small = MaxPool(gated, {.axes = {halving, halving}});
  const Value twice = in[0].builder().Constant(I64({6}, {0, 0, 1, 1, 2, 2}));
  const Value large = Gather(Gather(small, twice, 2), twice, 3);
  const Value joined = Slice(Concat({large, first}, 1), 1, 2, 5);
  return {Convolution(joined, in[1], window)};
}

Tensors NetworkInputs() {
  std::mt19937 random(5);
  Tensors inputs;
  for (const Dims& shape : {Dims{2, 5, 6, 6}, Dims{5, 5, 3, 3}, Dims{5, 1, 1}}) {
    inputs.push_back(RandomTensor(random, {DType::kFloat64, shape}));
  }
  return inputs;
}

TEST(LayoutTest, LeavesTransposesOnlyAtTheEnds) {
  const Tensors inputs = NetworkInputs();
  const ProgramPtr forward = Trace(Network, inputs);
  const ProgramPtr backward = Trace(
      [&](const Values& in) { return Vjp(in[0].builder(), *forward, in, {0, 1, 2}, {in[0]}); },
      inputs);
  for (const ProgramPtr& program : {forward, backward}) {
    EXPECT_GT(CountOf(Op::kTranspose, *program), 6);
    EXPECT_EQ(CountOf(Op::kTranspose, *Must(SinkImageTransposes(program))), 2);
    const Tensors expected = RunUnfused(*program, inputs);
    const Tensors actual = RunProgram(program, inputs);
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(Close(actual[i], expected[i], 1e-12));
  }
}

TEST(LayoutTest, PutsBiasAndActivationInTheConvolution) {
  const ProgramPtr program = Must(PrepareForFusion(Trace(Network, NetworkInputs())));
  const std::vector<Group> groups = Fuse(*program);
  const auto first = std::ranges::find_if(groups, [&](const Group& group) {
    return group.anchor && (*program)[*group.anchor].op == Op::kConv;
  });
  ASSERT_NE(first, groups.end());
  EXPECT_EQ(first->chain.size(), 2);
}

TEST(LayoutTest, ABatchOfAnyInputsEqualsEachAlone) {
  const Tensors inputs = NetworkInputs();
  const ProgramPtr program = Trace(Network, inputs);
  const Numbers alone = ToNumbers(RunProgram(program, inputs)[0]);
  for (int32_t batched = 0; batched < std::ssize(inputs); ++batched) {
    Tensors stacked = inputs;
    Numbers pair(inputs[batched].size(), 0.25);
    std::ranges::copy(ToNumbers(inputs[batched]), std::back_inserter(pair));
    Dims shape = inputs[batched].shape();
    shape.insert(shape.begin(), 2);
    stacked[batched] = F64(shape, pair);
    const Numbers both =
        ToNumbers(RunProgram(Must(Batch(*program, {batched}, 2)).program, stacked)[0]);
    EXPECT_TRUE(Close(Numbers(both.begin() + std::ssize(alone), both.end()), alone, 1e-12));
  }
}

}  // namespace
}  // namespace gradwire
