#include "tests/engine/support.h"

namespace gradwire {
namespace {

using enum absl::StatusCode;

TEST(TensorTest, RefusesBytesThatDoNotFit) {
  EXPECT_THAT(Tensor::Copy({DType::kFloat32, {2, 3}}, "abcd"),
              FailsWith(kInvalidArgument, "24 bytes"));
  EXPECT_THAT(Tensor::Copy({DType::kBool, {1}}, "\x02"), FailsWith(kInvalidArgument, "0 or 1"));
  EXPECT_THAT(Tensor::Allocate({DType::kInt8, {-1}}), FailsWith(kInvalidArgument, "negative"));
  EXPECT_THAT(Tensor::Allocate({DType::kInt8, Dims(33, 1)}),
              FailsWith(kInvalidArgument, "33 axes"));
  const int64_t huge = int64_t{1} << 32;
  EXPECT_THAT(Tensor::Allocate({DType::kInt8, {0, huge, huge}}),
              FailsWith(kResourceExhausted, "2^40"));
}

TEST(TensorTest, BorrowsAlignedBytesAndCopiesOthers) {
  alignas(8) const char bytes[12] = {};
  const TensorType type{DType::kFloat32, {2}};
  EXPECT_EQ(Must(Tensor::Borrow(type, {bytes, 8}, nullptr)).bytes().data(), bytes);
  EXPECT_NE(Must(Tensor::Borrow(type, {bytes + 1, 8}, nullptr)).bytes().data(), bytes + 1);
}

TEST(TensorTest, ReadsEveryDType) {
  for (int number = 0; number < 20; ++number) {
    const std::optional<DType> dtype = DTypeFromNumber(number);
    if (!dtype) continue;
    EXPECT_EQ(ToNumbers(MakeTensor(*dtype, {3}, {1, 0, 1})), (Numbers{1, 0, 1})) << Name(*dtype);
  }
}

TEST(BufferTest, DerivesEachCopyOnce) {
  const Buffer::Ptr buffer = Must(Buffer::Allocate(64));
  int fills = 0;
  const auto derive = [&](int64_t rows) {
    return Must(
        buffer->Derived({nullptr, nullptr, rows, 1}, 8, [&](std::byte* /*unused*/) { ++fills; }));
  };
  const std::byte* first = derive(1);
  EXPECT_NE(derive(2), first);
  EXPECT_EQ(derive(1), first);
  EXPECT_EQ(fills, 2);
}

}  // namespace
}  // namespace gradwire
