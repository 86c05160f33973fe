// Every kernel keeps the contract of a block: tails, strides, splats and results in place.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "engine/cpu/kernels/elementwise.h"
#include "tests/engine/kernels/reference.h"
#include "tests/engine/kernels/values.h"
#include "tests/engine/simd_targets.h"

namespace gradwire::cpu {
namespace {

class BlockTest : public SimdTargetTest {};
GW_ON_EVERY_SIMD_TARGET(BlockTest);

struct Layout {
  int64_t margin = 0;  // Elements before, between and after the rows. With 0, ASan sees overreads.
  bool splat = false;
  bool repeats_row = false;
};

// Memory for an operand, where every byte outside the rows is a guard.
class Block {
 public:
  Block(DType dtype, int64_t rows, int64_t columns, Layout layout, std::mt19937_64& random)
      : dtype_(dtype),
        layout_(layout),
        rows_(layout.repeats_row ? 1 : rows),
        length_(layout.splat ? kSplatElements : columns),
        stride_(layout.repeats_row ? 0 : length_ + layout.margin),
        bytes_((layout.margin + rows_ * (length_ + layout.margin)) * SizeOf(dtype), kGuard) {
    for (int64_t row = 0; row < rows_; ++row) {
      Real value = 0;
      for (int64_t column = 0; column < length_; ++column) {
        if (column == 0 || !layout.splat) value = OrdinaryValue(dtype, random);
        WriteElement(dtype, value, bytes_.data() + Offset(row, column));
      }
    }
  }

  BlockOperand operand() { return {bytes_.data() + Offset(0, 0), stride_, layout_.splat}; }
  const std::vector<std::byte>& bytes() const { return bytes_; }

  Real At(int64_t row, int64_t column) const {
    return ReadElement(dtype_, bytes_.data() + Offset(row, layout_.splat ? 0 : column));
  }

  bool GuardsAreIntact() const {
    std::vector<std::byte> rest = bytes_;
    for (int64_t row = 0; row < rows_; ++row) {
      std::fill(rest.begin() + Offset(row, 0), rest.begin() + Offset(row, length_), kGuard);
    }
    return rest == std::vector<std::byte>(rest.size(), kGuard);
  }

 private:
  static constexpr std::byte kGuard{0xA5};

  int64_t Offset(int64_t row, int64_t column) const {
    return (layout_.margin + row * stride_ + column) * SizeOf(dtype_);
  }

  DType dtype_;
  Layout layout_;
  int64_t rows_;
  int64_t length_;
  int64_t stride_;
  std::vector<std::byte> bytes_;
};

constexpr int kApart = -1;

// `in_place` is the input that the result overwrites, or kApart.
void CheckBlock(const Subject& subject, int64_t rows, int64_t columns, int64_t result_margin,
                const std::vector<Layout>& layouts, int in_place) {
  SCOPED_TRACE(testing::Message() << subject.name << ", " << rows << " x " << columns);
  std::mt19937_64 random(columns);
  std::vector<Block> inputs;
  inputs.reserve(layouts.size());
  for (size_t k = 0; k < layouts.size(); ++k) {
    inputs.emplace_back(subject.kernel.inputs[k], rows, columns, layouts[k], random);
  }
  const std::vector<Block> before = inputs;
  Block apart(subject.kernel.result, rows, columns, {.margin = result_margin}, random);
  Block& result = in_place == kApart ? apart : inputs[in_place];

  std::vector<BlockOperand> operands = {result.operand()};
  for (Block& input : inputs) operands.push_back(input.operand());
  ASSERT_TRUE(subject.kernel.run(operands.data(), rows, columns));

  ASSERT_TRUE(result.GuardsAreIntact());
  for (size_t k = 0; k < inputs.size(); ++k) {
    ASSERT_TRUE(&inputs[k] == &result || inputs[k].bytes() == before[k].bytes()) << "input " << k;
  }
  std::vector<Real> element(inputs.size());
  for (int64_t i = 0; i < rows * columns; ++i) {
    for (size_t k = 0; k < inputs.size(); ++k) element[k] = before[k].At(i / columns, i % columns);
    if (!subject.Check(element, result.At(i / columns, i % columns))) return;
  }
}

// Past two passes of the widest loop: four vectors for float ops, and one splat's length otherwise.
int64_t LongestRow(const Subject& subject, int64_t target) {
  const DType dtype = subject.kernel.result;
  const bool packed = IsFloat(dtype) && subject.kernel.inputs[0] == dtype;
  const int64_t vector_bytes = target <= HWY_AVX3 ? 64 : 32;
  return 2 * std::max(kSplatElements, packed ? 4 * vector_bytes / SizeOf(dtype) : 0) + 3;
}

TEST_P(BlockTest, EveryKernelIsRightAtEveryLength) {
  for (const Subject& subject : AllSubjects()) {
    ASSERT_NE(subject.kernel.run, nullptr) << subject.name;
    const std::vector<Layout> dense(subject.kernel.inputs.size());
    for (int64_t columns = 0; columns <= LongestRow(subject, GetParam()); ++columns) {
      CheckBlock(subject, 1, columns, kSplatElements, dense, kApart);
      if (HasFailure()) return;
    }
  }
}

TEST_P(BlockTest, EveryKernelTakesStridesSplatsAndResultsInPlace) {
  std::mt19937_64 random(1);
  const auto below = [&](size_t count) { return static_cast<int>(random() % count); };
  for (const Subject& subject : AllSubjects()) {
    const std::vector<DType>& dtypes = subject.kernel.inputs;
    for (int64_t columns = 0; columns <= LongestRow(subject, GetParam()); ++columns) {
      std::vector<Layout> layouts(dtypes.size());
      for (Layout& layout : layouts) layout = {below(4), below(3) == 0, below(3) == 0};
      int in_place = below(dtypes.size());
      if (below(2) == 0 && dtypes[in_place] == subject.kernel.result) {
        layouts[in_place] = {.margin = below(4)};
      } else {
        in_place = kApart;
      }
      CheckBlock(subject, 2 + below(2), columns, below(4), layouts, in_place);
      if (HasFailure()) return;
    }
  }
}

TEST_P(BlockTest, NoRowsTouchNoMemory) {
  std::vector<BlockOperand> nowhere(1 + kMaxElementwiseOperands, {nullptr, 0, true});
  nowhere[0].splat = false;
  for (const Subject& subject : AllSubjects()) {
    EXPECT_TRUE(subject.kernel.run(nowhere.data(), 0, 40)) << subject.name;
  }
}

TEST_P(BlockTest, SwishTakesABetaOfOneFromEachRow) {
  // A constant beta of 1 has a kernel of its own, which must not be chosen on the first row alone.
  for (const Op op : {Op::kSwish, Op::kSwishSlope}) {
    const Subject subject = OpSubject(op, DType::kFloat32);
    std::vector<float> x = {-2, 3};
    std::vector<float> beta(2 * kSplatElements, 1.5);
    std::fill_n(beta.begin(), kSplatElements, 1);
    std::vector<float> y(4);
    const auto bytes = [](std::vector<float>& values) {
      return reinterpret_cast<std::byte*>(values.data());
    };
    for (const int64_t stride : {int64_t{0}, kSplatElements}) {
      const BlockOperand operands[] = {
          {bytes(y), 2, false}, {bytes(x), 0, false}, {bytes(beta), stride, true}};
      ASSERT_TRUE(subject.kernel.run(operands, 2, 2));
      for (int i = 0; i < 4; ++i)
        subject.Check(std::vector<Real>{x[i % 2], beta[i / 2 * stride]}, y[i]);
    }
  }
}

TEST_P(BlockTest, IntegerDivisionFailsOnAZeroAnywhere) {
  constexpr int64_t kRows = 2;
  constexpr int64_t kColumns = kSplatElements + 3;
  for (const DType dtype : kAllDTypes) {
    if (!IsInteger(dtype)) continue;
    for (int64_t zero = 0; zero < kRows * kColumns; ++zero) {
      std::vector<std::byte> values(kRows * kColumns * SizeOf(dtype), std::byte{1});
      WriteElement(dtype, 0, &values[zero * SizeOf(dtype)]);
      const BlockOperand block = {values.data(), kColumns, false};
      const BlockOperand operands[] = {block, block, block};
      EXPECT_FALSE(FindElementwiseKernel(Op::kDiv, dtype)(operands, kRows, kColumns))
          << Name(dtype) << " at " << zero;
    }
  }
}

}  // namespace
}  // namespace gradwire::cpu
