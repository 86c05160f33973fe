#include <google/protobuf/text_format.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "absl/strings/str_join.h"
#include "server/rpc/message_writer.h"
#include "server/rpc/numbers.h"
#include "server/rpc/tensor_decoder.h"
#include "server/rpc/text.h"
#include "server/rpc/train_config.h"
#include "tests/server/fixtures.h"

namespace gradwire::server {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;

constexpr int kOutputs = v1::EvaluateResponse::kOutputsFieldNumber;
constexpr int64_t kNoLimit = int64_t{1} << 30;

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

class DecoderTest : public testing::Test {
 protected:
  absl::StatusOr<Tensor> Decode(const std::string& text, const Loss* loss = nullptr) {
    *request_->add_inputs() = FromText<v1::Tensor>(text);
    const auto tensors = decoder_.Inputs(request_->inputs(), loss);
    if (tensors.ok()) return tensors->back().tensor;
    request_->mutable_inputs()->RemoveLast();
    return tensors.status();
  }

  std::string TypeOf(const std::string& text, const Loss* loss = nullptr) {
    return ToString(Decode(text, loss).value().type());
  }

  Model model_ = ModelOf(
      "g (double[N, 2] x, int8 k, float[A, B] m) => (double[N, 2] y) { h = Neg(x) y = Neg(h) }");
  std::shared_ptr<v1::EvaluateRequest> request_ = std::make_shared<v1::EvaluateRequest>();
  TensorDecoder decoder_{*model_.graph, std::make_shared<RequestMemory>()};
};

TEST_F(DecoderTest, TakesWhatIsLeftOutFromTheGraph) {
  EXPECT_EQ(TypeOf("name: 'x' values: [1, 2, 3, 4, 5, 6]"), "float64[3, 2]");
  EXPECT_EQ(TypeOf("name: 'x'"), "float64[0, 2]");
  EXPECT_EQ(TypeOf("name: 'x' dtype: FLOAT32 int_values: [1, 2]"), "float32[1, 2]");
  EXPECT_EQ(TypeOf("name: 'k' values: -128"), "int8[]");
  EXPECT_EQ(TypeOf("name: 'm' shape: [1, 2] values: [1, 2]"), "float32[1, 2]");
  EXPECT_EQ(ToString(decoder_.Cotangent(FromText<v1::Tensor>("values: [1, 2]"), "")->type()),
            "float64[1, 2]");
}

TEST_F(DecoderTest, ATargetFollowsItsLoss) {
  const auto type_for = [&](const Loss& loss) {
    return TypeOf("name: 't' values: [0, 1, 1, 0]", &loss);
  };
  EXPECT_EQ(type_for({Loss::Kind::kMeanSquaredError, "y", "t"}), "float64[2, 2]");
  EXPECT_EQ(type_for({Loss::Kind::kCrossEntropy, "y", "t"}), "int64[4]");
  EXPECT_EQ(type_for({Loss::Kind::kCrossEntropy, "h", "t"}), "int64[4]");
}

TEST_F(DecoderTest, NamesEachFault) {
  const std::pair<const char*, const char*> faults[] = {
      {"name: 'x' values: [1, 2, 3]", "tensor 'x': 3 numbers do not make a float64[N, 2]"},
      {"name: 'm' values: [1, 2]", "needs a shape"},
      {"name: 'x' shape: [1000000, 1000000] values: 1", "takes 1000000000000 numbers, but 1 came"},
      {"name: 'x' shape: [-1, 2] values: [1, 2]", "[-1, 2]"},
      {"name: 'x' values: 1 int_values: 2", "only one of"},
      {"name: 'x' dtype: 8 values: [1, 2]", "no dtype numbered 8"},
      {"name: 'k' values: 128", "element 0 is 128, which does not fit int8"},
      {"name: 'k' values: 0.5", "element 0 is 0.5"},
      {"name: 'k' values: nan", "element 0 is nan"},
      {"dtype: INT64 values: 9007199254740993", "below 2^53"},
      {"dtype: INT64 uint_values: 9223372036854775808", "does not fit int64"},
      {"dtype: UINT64 int_values: -1", "does not fit uint64"},
      {"dtype: BOOL int_values: [1, 2]", "element 1 is 2"},
      {"dtype: FLOAT32 values: 1e39", "does not fit float32"},
      {"dtype: FLOAT16 int_values: 70000", "does not fit float16"},
      {"name: 'k' raw: 'a'", "need a dtype"},
      {"dtype: INT8 raw: 'a' values: 1", "both"},
      {"dtype: INT32 shape: 1000000000 raw: 'abc'", "but 3 came"},
  };
  for (const auto& [text, mention] : faults) {
    EXPECT_THAT(Decode(text).status(), Fails(kInvalidArgument, mention)) << text;
  }
}

TEST_F(DecoderTest, BorrowsRawBytesAndMirrorsTheirEncoding) {
  ASSERT_TRUE(Decode("name: 'k' values: 1").ok());
  EXPECT_EQ(decoder_.ReplyEncoding(v1::ENCODING_UNSPECIFIED).value(), v1::NUMBERS);
  const Tensor tensor = Decode("dtype: INT32 shape: 5 raw: '0123456789abcdefghij'").value();
  EXPECT_EQ(static_cast<const void*>(tensor.data()), request_->inputs(1).raw().data());
  EXPECT_EQ(decoder_.ReplyEncoding(v1::ENCODING_UNSPECIFIED).value(), v1::RAW);
  EXPECT_EQ(decoder_.ReplyEncoding(v1::NUMBERS).value(), v1::NUMBERS);
  EXPECT_THAT(decoder_.ReplyEncoding(FromText<v1::EvaluateRequest>("encoding: 9").encoding()),
              Fails(kInvalidArgument, "9"));
}

// "x float32[2], y int8[]"
std::string Types(const absl::StatusOr<std::vector<NamedTensor>>& tensors) {
  if (!tensors.ok()) return tensors.status().ToString();
  return absl::StrJoin(*tensors, ", ", [](std::string* text, const NamedTensor& named) {
    absl::StrAppend(text, named.name, " ", ToString(named.tensor.type()));
  });
}

// Inputs: a sparse float64[N, 3] `s` and a dense float64[N, 3] `x`. Weight: a float32[2, 2] `w`.
class SparseGraphTest : public testing::Test {
 protected:
  static std::shared_ptr<const Graph> MakeGraph() {
    const std::vector<DimSpec> shape = {{.symbol = "N"}, {.size = 3}};
    return Graph::CreateUntried({.inputs = {{"s", DType::kFloat64, shape, /*is_sparse=*/true},
                                            {"x", DType::kFloat64, shape}},
                                 .outputs = {{"x", DType::kFloat64, shape}},
                                 .weights = {{"w", {DType::kFloat32, {2, 2}}}}})
        .value();
  }

  absl::StatusOr<std::vector<NamedTensor>> Inputs(
      const std::string& text,
      TensorDecoder::Placeholders placeholders = TensorDecoder::Placeholders::kRefused) {
    const auto memory = std::make_shared<RequestMemory>();
    auto& request = *memory->New<v1::EvaluateRequest>();
    request = FromText<v1::EvaluateRequest>("inputs {" + text + "}");
    return TensorDecoder(*graph_, memory, placeholders).Inputs(request.inputs());
  }

  std::shared_ptr<const Graph> graph_ = MakeGraph();
};

TEST_F(SparseGraphTest, ASparseInputBecomesThree) {
  const auto tensors = Inputs(
      "name: 's' shape: [1000000, 3] values: [5, 6] coordinates { values: [0, 2, 999999, 0] }");
  ASSERT_EQ(Types(tensors), "s float64[2], s:indices int64[2, 2], s:shape bool[0, 1000000, 3]");
  EXPECT_THAT((*tensors)[0].tensor.values<double>(), ElementsAre(5, 6));
  EXPECT_THAT((*tensors)[1].tensor.values<int64_t>(), ElementsAre(0, 2, 999999, 0));
  EXPECT_EQ(Types(Inputs("name: 's' shape: [4, 3] coordinates {}")),
            "s float64[0], s:indices int64[0, 2], s:shape bool[0, 4, 3]");
}

TEST_F(SparseGraphTest, NamesEachFault) {
  const std::pair<const char*, const char*> faults[] = {
      {"name: 's' values: [1, 2, 3]", "takes a sparse float64[N, 3]"},
      {"name: 'x' values: 1 coordinates { values: [0, 0] }", "'x': it must be dense"},
      {"name: 's' values: 1 coordinates { values: [0, 0] }", "needs a shape"},
      {"name: 's' shape: [2, 4] coordinates {}", "dense float64[N, 3], not [2, 4]"},
      {"name: 's' shape: [-2, 3] coordinates {}", "negative"},
      {"name: 's' shape: [2, 3] coordinates { values: [0, 0, 0] }", "its coordinates: 3 numbers"},
      {"name: 's' shape: [2, 3] coordinates { shape: 2 values: [0, 0] }",
       "int64[n, 2], not int64[2]"},
      {"name: 's' shape: [2, 3] coordinates { dtype: INT32 }", "not int32[0, 2]"},
      {"name: 's' shape: [2, 3] coordinates { coordinates {} }",
       "its coordinates: it must be dense"},
      {"name: 's' shape: [2, 3] coordinates { values: [1, 2, 0, 3] }", "element 1 is at [0, 3]"},
      {"name: 's' shape: [2, 3] coordinates { values: [-1, 0] }", "outside the shape [2, 3]"},
      {"name: 's' shape: [2, 3] values: [1, 2] coordinates { values: [0, 0] }", "but 2 came"},
  };
  for (const auto& [text, mention] : faults) {
    EXPECT_THAT(Inputs(text).status(), Fails(kInvalidArgument, mention)) << text;
  }
}

TEST_F(SparseGraphTest, OnlyATensorWithoutElementsIsAPlaceholder) {
  constexpr auto kAllowed = TensorDecoder::Placeholders::kAllowed;
  const auto huge = Inputs("name: 'x' shape: [100000000000, 3]", kAllowed);
  ASSERT_EQ(Types(huge), "x float64[100000000000, 3]");
  EXPECT_EQ(huge->front().tensor.data(), nullptr);
  EXPECT_EQ(Inputs("name: 'x' values: [7, 8, 9]", kAllowed)->front().tensor.DoubleAt(2), 9);
  EXPECT_EQ(Types(Inputs("name: 's' shape: [4, 3] coordinates { shape: [5, 2] }", kAllowed)),
            "s float64[5], s:indices int64[5, 2], s:shape bool[0, 4, 3]");
  EXPECT_THAT(Inputs("name: 'x'", kAllowed).status(), Fails(kInvalidArgument, "needs a shape"));
  EXPECT_THAT(Inputs("name: 'x' shape: [1, 3]").status(), Fails(kInvalidArgument, "but 0 came"));
}

TEST_F(SparseGraphTest, ATangentFollowsItsTensorAndManyNeedAShape) {
  const auto request = std::make_shared<v1::GradientRequest>(FromText<v1::GradientRequest>(R"(
      inputs { name: 'x' values: [1, 2, 3] }
      inputs { name: 's' shape: [1, 3] values: [5, 6] coordinates { values: [0, 0, 0, 2] } })"));
  TensorDecoder decoder(*graph_, std::make_shared<RequestMemory>());
  const std::vector<NamedTensor> inputs = decoder.Inputs(request->inputs()).value();
  const auto tangent = [&](const std::string& text) {
    return Types(decoder.Tangents(
        FromText<v1::GradientRequest>("tangents {" + text + "}").tangents(), inputs));
  };
  EXPECT_EQ(tangent("name: 'x' values: [1, 2, 3]"), "x float64[1, 3]");
  EXPECT_EQ(tangent("name: 's' values: [1, 2]"), "s float64[2]");
  EXPECT_EQ(tangent("name: 'w' values: [1, 2, 3, 4]"), "w float32[2, 2]");
  EXPECT_EQ(tangent("name: 'inner' values: [1, 2]"), "inner float64[2]");
  EXPECT_EQ(tangent("name: 'x' shape: [2, 1, 3] values: [1, 2, 3, 4, 5, 6]"), "x float64[2, 1, 3]");
  EXPECT_THAT(tangent("name: 'x' values: [1, 2, 3, 4, 5, 6]"),
              testing::HasSubstr(
                  "tangent of 'x': float64[1, 3] takes 3 numbers, but 6 came without a shape"));
}

v1::Tensor AsNumbers(const Tensor& tensor) {
  v1::Tensor message;
  WriteNumbers(tensor, 0, tensor.size(), message);
  return message;
}

TEST(NumbersTest, NarrowFloatsComeAsShortDecimals) {
  EXPECT_THAT(AsNumbers(Tensor::Of<float>({3}, {0.6F, -1e-30F, 3e38F})).values(),
              ElementsAre(0.6, -1e-30, 3e38));
  EXPECT_THAT(AsNumbers(Tensor::Scalar(DType::kFloat16, 0.6)).values(), ElementsAre(0.6));
  // The one float whose shortest decimal, read as a double, rounds to its neighbour.
  const auto awkward = std::bit_cast<float>(0x15ae43fdU);
  EXPECT_EQ(static_cast<float>(AsNumbers(Tensor::Of<float>({}, {awkward})).values(0)), awkward);
}

TEST(NumbersTest, RandomBitsOfEveryDTypeSurviveTheRoundTrip) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): meant to repeat.
  for (int number = v1::DType_MIN + 1; number <= v1::DType_MAX; ++number) {
    ASSERT_EQ(DTypeFromNumber(number).has_value(), v1::DType_IsValid(number)) << number;
    if (!v1::DType_IsValid(number)) continue;
    const TensorType type{static_cast<DType>(number), {5000}};
    std::string bytes(type.bytes(), 0);
    for (char& byte : bytes) byte = static_cast<char>(random() % (number == v1::BOOL ? 2 : 256));
    const Tensor sent = Tensor::Copy(type, bytes).value();
    const Tensor received = ReadNumbers(AsNumbers(sent), type).value();
    const int64_t width = SizeOf(type.dtype);
    for (int64_t i = 0; i < type.size(); ++i) {
      if (std::isnan(sent.DoubleAt(i)) && std::isnan(received.DoubleAt(i))) continue;
      ASSERT_EQ(received.bytes().substr(i * width, width), sent.bytes().substr(i * width, width))
          << ToString(type) << " at " << i;
    }
  }
}

TEST(MessageWriterTest, SharesALargeMessageAndChargesForItOnce) {
  const auto charged = [] { return MemoryBudget::Get().used(MemoryUse::kRequests); };
  const int64_t before = charged();
  v1::ExportGraphResponse message;
  message.set_onnx(std::string(1 << 20, 'x'));
  {
    const MessageWriter writer(message);
    std::vector<grpc::Slice> first;
    std::vector<grpc::Slice> second;
    ASSERT_TRUE(writer.ToByteBuffer().Dump(&first).ok());
    ASSERT_TRUE(writer.ToByteBuffer().Dump(&second).ok());
    EXPECT_EQ(static_cast<const void*>(first.at(0).begin()), second.at(0).begin());
    EXPECT_EQ(charged() - before, static_cast<int64_t>(message.ByteSizeLong()));
  }
  EXPECT_EQ(charged(), before);
}

TEST(MessageWriterTest, WritesWhatProtobufReadsAndBorrowsLargeTensors) {
  std::vector<int32_t> counting(3000);
  std::ranges::iota(counting, 0);
  const NamedTensor large{"large", Tensor::Of<int32_t>({3, 1000}, counting)};
  const NamedTensor small{"bad\xff", Tensor::Of<uint8_t>({2}, {'a', 'b'})};
  MessageWriter writer(FromText<v1::EvaluateResponse>("version: 7"));
  ASSERT_TRUE(writer.AddTensor(kOutputs, large, v1::RAW, kNoLimit).ok());
  ASSERT_TRUE(writer.AddTensor(kOutputs, small, v1::RAW, kNoLimit).ok());
  ASSERT_TRUE(writer.AddPiece(kOutputs, large, 998, 3, v1::NUMBERS, kNoLimit).ok());
  ASSERT_TRUE(writer.AddPiece(kOutputs, large, 5, 0, v1::RAW, kNoLimit).ok());

  grpc::ByteBuffer buffer = writer.ToByteBuffer();
  std::vector<grpc::Slice> slices;
  ASSERT_TRUE(buffer.Dump(&slices).ok());
  EXPECT_EQ(static_cast<const void*>(slices.at(1).begin()), large.tensor.data());

  auto expected = FromText<v1::EvaluateResponse>(R"(
      version: 7
      outputs { name: 'large' dtype: INT32 shape: [3, 1000] }
      outputs { name: 'bad?' dtype: UINT8 shape: 2 raw: 'ab' }
      outputs { name: 'large' dtype: INT32 shape: [3, 1000] int_values: [998, 999, 1000] }
      outputs { name: 'large' dtype: INT32 shape: [3, 1000] raw: '' })");
  expected.mutable_outputs(0)->set_raw(std::string(large.tensor.bytes()));
  RequestMemory memory;
  auto& parsed = *memory.New<v1::EvaluateResponse>();
  ASSERT_TRUE(memory.Parse(buffer, kNoLimit, parsed).ok());
  EXPECT_EQ(parsed.DebugString(), expected.DebugString());
}

TEST(MessageWriterTest, RefusesAReplyPastTheLimit) {
  const NamedTensor tensor{"y", Tensor::Zeros({DType::kUint8, {600}}).value()};
  MessageWriter writer(v1::EvaluateResponse{});
  EXPECT_THAT(writer.AddTensor(kOutputs, tensor, v1::NUMBERS, 1000),
              Fails(kResourceExhausted, "tensor 'y', uint8[600], brings the reply to 4800 bytes"));
  EXPECT_TRUE(writer.AddTensor(kOutputs, tensor, v1::RAW, 1000).ok());
  EXPECT_THAT(writer.AddTensor(kOutputs, tensor, v1::RAW, 1000), Fails(kResourceExhausted, "1000"));
}

TEST(MessageWriterTest, StopsWritingNumbers) {
  const NamedTensor tensor{"y", Tensor::Zeros({DType::kFloat32, {600}}).value()};
  const std::stop_source stop;
  stop.request_stop();
  MessageWriter writer(v1::EvaluateResponse{});
  EXPECT_THAT(writer.AddTensor(kOutputs, tensor, v1::NUMBERS, kNoLimit, stop.get_token()),
              Fails(kCancelled, "cancelled"));
}

TEST(TrainConfigTest, AnUnsetFieldIsTheDefaultAndZeroIsZero) {
  const auto decode = [](const char* text) {
    return DecodeTrainConfig(FromText<v1::TrainConfig>(text));
  };
  EXPECT_THAT(decode("epochs: 1").status(), Fails(kInvalidArgument, "config.loss"));

  const TrainOptions defaults = decode("loss { tensor: 'l' }").value();
  EXPECT_EQ(defaults.optimizer.learning_rate, 1e-3);
  EXPECT_EQ(std::get<Adam>(defaults.optimizer.rule).beta1, 0.9);
  EXPECT_EQ(defaults.epochs, 1);
  EXPECT_TRUE(defaults.shuffle);

  const TrainOptions zeros =
      decode("loss { tensor: 'l' } optimizer { learning_rate: 0 adam { beta1: 0 } } shuffle: false")
          .value();
  EXPECT_EQ(zeros.optimizer.learning_rate, 0);
  EXPECT_EQ(std::get<Adam>(zeros.optimizer.rule).beta1, 0);
  EXPECT_EQ(std::get<Adam>(zeros.optimizer.rule).beta2, 0.999);
  EXPECT_FALSE(zeros.shuffle);
}

TEST(TextTest, KeepsWellFormedUtf8Only) {
  EXPECT_EQ(ValidUtf8("aé€😀"), "aé€😀");
  // A stray byte, an overlong form, a surrogate and a character cut short.
  EXPECT_EQ(ValidUtf8("\x80|\xc0\xaf|\xed\xa0\x80|\xe2\x82"), "?|??|???|??");
}

TEST(TextTest, ALongMessageKeepsBothEndsAndFitsTheTrailers) {
  std::string text = "graph '";
  for (int i = 0; i < 10'000; ++i) text += "€";
  const std::string message = StatusMessage(text + "': the cause");
  EXPECT_THAT(message, testing::StartsWith("graph '€"));
  EXPECT_THAT(message, testing::EndsWith("€': the cause"));
  EXPECT_EQ(message, ValidUtf8(message));
  EXPECT_LT(3 * message.size(), 7000);
}

}  // namespace
}  // namespace gradwire::server
