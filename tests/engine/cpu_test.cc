// The structured kernels against plain loops, on every SIMD target and at every tail length.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "tests/engine/simd_targets.h"
#include "tests/engine/support.h"

namespace gradwire {
namespace {

constexpr DType kFloats[] = {DType::kFloat32, DType::kFloat64};

double Epsilon(DType dtype) { return dtype == DType::kFloat32 ? 0x1p-23 : 0x1p-52; }

class CpuTest : public SimdTargetTest {
 protected:
  Tensor Random(DType dtype, Dims shape, double range = 1) {
    return RandomTensor(random_, {dtype, std::move(shape)}, -range, range);
  }

  // Relu(a b + bias), with b both as plain data and as a weight that is packed once.
  void CheckProduct(DType dtype, int64_t m, int64_t n, int64_t k, bool ta, bool tb) {
    const Tensors inputs = {Random(dtype, ta ? Dims{k, m} : Dims{m, k}),
                            Random(dtype, tb ? Dims{n, k} : Dims{k, n}), Random(dtype, {n})};
    const Numbers a = ToNumbers(inputs[0]);
    const Numbers b = ToNumbers(inputs[1]);
    const ProgramPtr program = Trace(
        [&](const Values& in) {
          return Values{Apply(Op::kRelu, {MatMul(in[0], in[1], ta, tb) + in[2]})};
        },
        inputs);
    const Tensor result = RunProgram(program, inputs)[0];
    // Every element of a small product, and of a large one a sample that still meets every row.
    Numbers actual;
    Numbers expected;
    for (int64_t index = 0; index < m * n; index += m * n * k > 50'000 ? 37 : 1) {
      const int64_t i = index / n;
      const int64_t j = index % n;
      double sum = inputs[2].DoubleAt(j);
      for (int64_t p = 0; p < k; ++p)
        sum += a[ta ? p * m + i : i * k + p] * b[tb ? j * k + p : p * n + j];
      expected.push_back(std::max(sum, 0.0));
      actual.push_back(result.DoubleAt(index));
    }
    SCOPED_TRACE(absl::StrCat(Name(dtype), " ", m, "x", n, "x", k, " transposed ", ta, tb));
    ASSERT_TRUE(Close(actual, expected, Epsilon(dtype) * static_cast<double>(k + 2)));
    inputs[1].buffer().Seal();
    ASSERT_EQ(RunProgram(program, inputs, TestDevice(false))[0].bytes(), result.bytes());
  }

 private:
  std::mt19937 random_{3};
};

TEST_P(CpuTest, ProductsAtEveryTailLength) {
  for (const DType dtype : kFloats) {
    for (int64_t n = 1; n <= 135; ++n)
      CheckProduct(dtype, 1 + n % 13, n, 1 + n % 11, n % 3 == 0, n % 2 == 0);
    for (int64_t m = 1; m <= 7; ++m) CheckProduct(dtype, m, 272, 9, false, m % 2 == 0);
  }
}

TEST_P(CpuTest, ProductsOfManyTilesAndSlabs) {
  CheckProduct(DType::kFloat32, 270, 301, 400, true, false);
  CheckProduct(DType::kFloat32, 1, 1100, 390, false, true);
  CheckProduct(DType::kFloat32, 1100, 16, 7, false, false);
  CheckProduct(DType::kFloat64, 65, 150, 500, true, true);
  CheckProduct(DType::kFloat64, 3, 2, 5000, false, false);
}

TEST_P(CpuTest, ThinAndDeepProducts) {
  for (const DType dtype : kFloats) {
    CheckProduct(dtype, 3, 75, 389, false, true);
    CheckProduct(dtype, 131, 2, 257, false, true);
    CheckProduct(dtype, 70, 1, 130, false, false);
    CheckProduct(dtype, 13, 70, 1300, true, false);
    CheckProduct(dtype, 32, 32, 1024, true, false);
    CheckProduct(dtype, 2, 320, 450, false, false);
  }
}

TEST_P(CpuTest, ProductsWidenHalfWeightsAsTheyPackThem) {
  for (const DType half : {DType::kFloat16, DType::kBFloat16}) {
    for (const bool transposed : {false, true}) {
      const Tensors inputs = {Random(DType::kFloat32, {7, 401}),
                              Random(half, transposed ? Dims{67, 401} : Dims{401, 67})};
      const ProgramPtr program = Trace(
          [&](const Values& in) {
            return Values{MatMul(in[0], Widened(in[1]), false, transposed)};
          },
          inputs);
      const Tensor expected = RunUnfused(*program, inputs)[0];
      EXPECT_EQ(Must(TestDevice().Compile(program, {}))->cost().run_bytes, expected.type().bytes());
      EXPECT_EQ(RunProgram(program, inputs)[0].bytes(), expected.bytes());
      inputs[1].buffer().Seal();
      EXPECT_EQ(RunProgram(program, inputs)[0].bytes(), expected.bytes());
    }
  }
}

// Of x[outer][.][inner], for each outer and inner.
Numbers ReduceByLoops(Op op, const Tensor& x) {
  const Numbers values = ToNumbers(x);
  const int64_t length = x.shape()[1];
  const int64_t inner = x.shape()[2];
  Numbers results;
  for (int64_t i = 0; i < x.shape()[0] * inner; ++i) {
    Numbers line;
    for (int64_t j = 0; j < length; ++j)
      line.push_back(values[(i / inner * length + j) * inner + i % inner]);
    const auto largest = std::ranges::max_element(line);
    results.push_back(op == Op::kReduceSum   ? std::accumulate(line.begin(), line.end(), 0.0)
                      : op == Op::kReduceMax ? *largest
                      : op == Op::kReduceMin ? std::ranges::min(line)
                                             : static_cast<double>(largest - line.begin()));
  }
  return results;
}

Tensor ReduceMiddle(Op op, const Tensor& x) {
  return Compute(
      [&](const Values& in) {
        return Values{op == Op::kArgMax ? ArgMax(in[0], 1) : Reduce(op, in[0], {1})};
      },
      {x});
}

TEST_P(CpuTest, Reductions) {
  std::vector<Dims> shapes = {{2, 70'001, 1}, {1, 23'000, 3}, {2, 35, 600}};
  for (int64_t n = 1; n <= 70; ++n) shapes.insert(shapes.end(), {{2, n, 1}, {2, 1 + n % 5, n}});
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32}) {
    for (const Dims& shape : shapes) {
      // Small whole numbers add up exactly in any order, and tie often.
      const Tensor x = MakeTensor(dtype, shape, ToNumbers(Random(DType::kInt32, shape, 30)));
      for (const Op op : {Op::kReduceSum, Op::kReduceMax, Op::kReduceMin, Op::kArgMax}) {
        ASSERT_TRUE(Close(ReduceMiddle(op, x), ReduceByLoops(op, x), 0))
            << Name(op) << ToString(x.type());
      }
    }
  }
}

TEST_P(CpuTest, ExtremesFindANaNAnywhere) {
  for (int64_t length = 1; length <= 70; ++length) {
    for (const int64_t position : {int64_t{0}, length / 2, length - 1}) {
      Tensor x = Random(DType::kFloat32, {1, length, 1});
      x.SetDoubleAt(position, NAN);
      ASSERT_TRUE(std::isnan(ReduceMiddle(Op::kReduceMax, x).DoubleAt(0)));
      ASSERT_TRUE(std::isnan(ReduceMiddle(Op::kReduceMin, x).DoubleAt(0)));
      ASSERT_EQ(ReduceMiddle(Op::kArgMax, x).DoubleAt(0), position);
    }
  }
}

// One row's softmax, its logarithm, the cross-entropy and the slope of that.
void AppendSoftmaxFamily(absl::Span<const double> logits, int64_t label, std::vector<Numbers>& to) {
  long double sum = 0;
  for (const long double logit : logits) sum += std::exp(logit);
  for (int64_t j = 0; j < std::ssize(logits); ++j) {
    const auto log_p = static_cast<double>(logits[j] - std::log(sum));
    to[0].push_back(std::exp(log_p));
    to[1].push_back(log_p);
    if (j == label) to[2].push_back(-log_p);
    to[3].push_back(std::exp(log_p) - (j == label ? 1 : 0));
  }
}

TEST_P(CpuTest, SoftmaxFamily) {
  std::vector<int64_t> widths = {700, 2048, 4500};
  for (int64_t n = 1; n <= 70; ++n) widths.push_back(n);
  for (const DType dtype : kFloats) {
    for (const int64_t classes : widths) {
      const int64_t rows = classes % 10 == 1 ? 35 : 3;
      Numbers x = ToNumbers(Random(DType::kFloat32, {rows, classes}, 8));
      Numbers labels;
      std::vector<Numbers> expected(4);
      for (int64_t row = 0; row < rows; ++row) {
        const absl::Span<double> logits = absl::MakeSpan(x).subspan(row * classes, classes);
        const int64_t label = row * 7 % classes;
        if (row == 1 && classes > 1) logits[(label + 1) % classes] = -HUGE_VAL;
        AppendSoftmaxFamily(logits, label, expected);
        labels.push_back(static_cast<double>(label));
      }
      const Tensors inputs = {MakeTensor(dtype, {rows, classes}, x), I64({rows}, labels)};
      const auto all = [](const Values& in) {
        return Values{Softmax(in[0], 1), LogSoftmax(in[0], 1), CrossEntropy(in[0], in[1]),
                      in[0].builder().Emit(Op::kCrossEntropySlope, in[0].type(), in)};
      };
      const Tensors results = RunProgram(Trace(all, inputs), inputs);
      for (int i = 0; i < 4; ++i) {
        ASSERT_TRUE(Close(results[i], expected[i], 4 * Epsilon(dtype)))
            << i << ToString(inputs[0].type());
      }
    }
  }
}

TEST_P(CpuTest, TransposesOfEveryElementSize) {
  for (const DType dtype : {DType::kInt8, DType::kFloat16, DType::kFloat32, DType::kInt64}) {
    for (int64_t n = 1; n <= 35; ++n) {
      const Dims shape = {n == 35 ? 300 : n, 2, 1 + n * 7 % 37};
      const Tensor x = Random(dtype, shape, 100);
      Numbers expected;
      for (int64_t i = 0; i < x.size(); ++i) {
        expected.push_back(
            x.DoubleAt((i % shape[0] * 2 + i / shape[0] % 2) * shape[2] + i / shape[0] / 2));
      }
      const auto reverse = [](const Values& in) { return Values{Transpose(in[0], {2, 1, 0})}; };
      ASSERT_TRUE(Close(Compute(reverse, {x}), expected, 0)) << ToString(x.type());
    }
  }
}

TEST_P(CpuTest, BroadcastsAlongAnyAxes) {
  for (int mask = 0; mask < 32; ++mask) {
    const Dims shape = mask < 16 ? Dims{2, 3, 150, 17} : Dims{3, 150, 5, 2};
    Dims small = shape;
    for (int axis = 0; axis < 4; ++axis) small[axis] = (mask >> axis & 1) != 0 ? 1 : shape[axis];
    const Tensors inputs = {Random(DType::kFloat64, shape), Random(DType::kFloat64, small)};
    const Dims dense = StridesOf(shape);
    const Dims strides = BroadcastStrides(small, shape);
    Numbers expected = ToNumbers(inputs[0]);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      int64_t offset = 0;
      for (int axis = 0; axis < 4; ++axis) offset += i / dense[axis] % shape[axis] * strides[axis];
      expected[i] -= inputs[1].DoubleAt(offset);
    }
    ASSERT_TRUE(
        Close(Compute([](const Values& in) { return Values{in[0] - in[1]}; }, inputs), expected, 0))
        << mask;
  }
}

TEST_P(CpuTest, JointKernelsGiveTheBitsOfSeparateOnes) {
  const auto all = [](const Values& in) {
    const Value one = ScalarLike(in[0], 1);
    const Value mean = Apply(Op::kMoment, {in[1], in[0], in[4], in[5]});
    const Value square = Apply(Op::kSquareMoment, {in[2], in[0], in[5], in[4]});
    return Values{mean, square, Apply(Op::kAdamUpdate, {in[3], mean, square, in[4], in[5]}),
                  Apply(Op::kSwish, {in[6], one}), Apply(Op::kSwishSlope, {in[6], one})};
  };
  for (const DType dtype : kFloats) {
    for (int64_t n = 5; n <= 70; ++n) {
      const Tensors inputs = {Random(dtype, {n}),
                              Random(dtype, {n}),
                              Random(dtype, {n}),
                              Random(dtype, {n}),
                              MakeTensor(dtype, {}, {0.9}),
                              MakeTensor(dtype, {}, {0.1}),
                              Random(dtype, {n}, n % 2 == 0 ? 5 : 1000)};
      const ProgramPtr program = Trace(all, inputs);
      const Tensors together = RunProgram(program, inputs);
      const Tensors apart = RunUnfused(*program, inputs);
      for (size_t i = 0; i < apart.size(); ++i)
        ASSERT_TRUE(Close(together[i], apart[i], 0)) << i << " at " << n;
    }
  }
}

TEST_P(CpuTest, PairsGiveTheBitsOfSeparateKernels) {
  const std::vector<std::function<Value(Value, Value, Value)>> pairs = {
      [](Value a, Value b, Value c) { return c + a * b; },
      [](Value a, Value b, Value c) { return ZeroMul(a, b) + c; },
      [](Value a, Value b, Value) { return Apply(Op::kRelu, {a + b}); },
      [](Value a, Value b, Value c) { return ZeroMul(Apply(Op::kLeakyReluSlope, {a, b}), c); },
      [](Value a, Value, Value c) { return ZeroMul(c, Apply(Op::kTanhSlope, {a})); },
      [](Value a, Value b, Value c) { return (a * b + c) - a * b; },  // No pair: it is read again.
  };
  const Numbers special = {0, 1, -HUGE_VAL, NAN};
  for (const DType dtype : kFloats) {
    Tensors inputs = {Random(dtype, {139}), Random(dtype, {139}), Random(dtype, {139})};
    for (int i = 0; i < 64; ++i) {
      for (int k = 0; k < 3; ++k) inputs[k].SetDoubleAt(i, special[i >> (2 * k) & 3]);
    }
    for (const auto& pair : pairs) {
      const ProgramPtr program =
          Trace([&](const Values& in) { return Values{pair(in[0], in[1], in[2])}; }, inputs);
      EXPECT_TRUE(Close(RunProgram(program, inputs)[0], RunUnfused(*program, inputs)[0], 0))
          << ToString(*program);
    }
  }
}

GW_ON_EVERY_SIMD_TARGET(CpuTest);

TEST(CpuDeviceTest, AResultTooLargeForTheCacheIsWrittenWhole) {
  constexpr int64_t kSide = 2053;  // Most rows then start within a vector.
  Numbers numbers(kSide);
  std::ranges::iota(numbers, 0);
  const Tensor result = Compute([](const Values& in) { return Values{in[0] * kSide + in[1]}; },
                                {F64({kSide, 1}, numbers), F64({kSide}, numbers)});
  EXPECT_TRUE(std::ranges::equal(result.values<double>(), std::views::iota(0, int{kSide * kSide})));
}

TEST(CpuDeviceTest, AMeanOfFiftyMillionRowsStaysAccurate) {
  const auto mean = [](const Values& in) {
    return Values{Mean(BroadcastTo(in[0], {50'000'000, in[0].size()}), {0})};
  };
  for (const Numbers& row : {Numbers{0.1}, Numbers{0.1, 1e3 / 3}}) {
    const Numbers means = ToNumbers(Compute(mean, {F32({std::ssize(row)}, row)}));
    for (size_t i = 0; i < row.size(); ++i) EXPECT_NEAR(means[i] / row[i], 1, 1e-6);
  }
}

TEST(CpuDeviceTest, BadDataIsAnErrorThatNamesTheNode) {
  const auto run = [](const std::function<Value(Value, Value)>& function, const Tensors& inputs) {
    const auto formula = [&](const Values& in) {
      in[0].builder().set_origin(std::make_shared<const std::string>("node 'n'"));
      return Values{function(in[0], in[1])};
    };
    return TryRun(Trace(formula, inputs), inputs);
  };
  const auto invalid = [](const char* text) {
    return FailsWith(absl::StatusCode::kInvalidArgument, text);
  };
  EXPECT_THAT(run([](Value a, Value b) { return a / b; }, {I64({2}, {1, 2}), I64({2}, {1, 0})}),
              invalid("node 'n': integer division by zero"));
  EXPECT_THAT(
      run([](Value a, Value b) { return Gather(a, b, 0); }, {F32({2}, {1, 2}), I64({1}, {-3})}),
      invalid("node 'n': index -3 is outside"));
  EXPECT_THAT(run(CrossEntropy, {F32({1, 2}, {1, 2}), I64({1}, {2})}),
              invalid("node 'n': class label 2"));
}

}  // namespace
}  // namespace gradwire
