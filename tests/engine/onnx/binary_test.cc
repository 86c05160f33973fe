// What only a binary model can say.
#include <gmock/gmock.h>

#include <random>

#include "tests/engine/onnx/probe.h"
#include "tests/engine/onnx/protos.h"

namespace gradwire {
namespace {

using testing::ElementsAre;

class BinaryTest : public testing::Test {
 protected:
  onnx::ModelProto model_ = ProtoOf(R"(
      g (float[N, 2] x) => (float[N, 2] y) <float[2] w = {1, 2}, int64[2] shape = {-1, 2}> {
        cast = CastLike(w, x)
        product = Mul(x, cast)
        normal = Softmax<axis = 1>(product)
        y = Reshape(normal, shape)
      })");
  onnx::GraphProto& graph_ = *model_.mutable_graph();
  onnx::TensorProto& weight_ = *graph_.mutable_initializer(0);
  onnx::TypeProto& input_type_ = *graph_.mutable_input(0)->mutable_type();

  absl::StatusOr<Tensor> Weight() {
    GW_ASSIGN_OR_RETURN(const Model model, Import(model_));
    return model.weights.at(0);
  }
  void ExpectRefusal(absl::StatusCode code, absl::string_view message) {
    ExpectError(Import(model_).status(), code, message);
  }
};

TEST_F(BinaryTest, ReadsRawData) {
  weight_.clear_float_data();
  weight_.set_raw_data(std::string(Tensor::Of<float>({2}, {3, -4}).bytes()));
  EXPECT_THAT(Elements(Weight()), ElementsAre(3, -4));
  EXPECT_TRUE(Weight().value().buffer().sealed());
}

TEST_F(BinaryTest, ReadsFloat16FromItsBits) {
  weight_.clear_float_data();
  weight_.set_data_type(onnx::TensorProto::FLOAT16);
  weight_.add_int32_data(0x3C00);
  weight_.add_int32_data(0xC100);
  EXPECT_THAT(Elements(Weight()), ElementsAre(1, -2.5));
}

TEST_F(BinaryTest, ReadsOpenAxes) {
  input_type_.mutable_tensor_type()->mutable_shape()->mutable_dim(1)->set_dim_value(-1);
  EXPECT_EQ(ToString(Import(model_).value().graph->inputs()[0]), "float32[N, ?]");
  input_type_.mutable_tensor_type()->clear_shape();
  EXPECT_EQ(ToString(Import(model_).value().graph->inputs()[0]), "float32[...]");
}

TEST_F(BinaryTest, ErrorsUseTheNameOfANode) {
  graph_.mutable_node(1)->set_name("/fc/Mul");
  graph_.mutable_node(1)->add_input("x");
  ExpectRefusal(kInvalid, "node '/fc/Mul' (Mul): ");
}

TEST_F(BinaryTest, RefusesDataShorterThanItsShape) {
  weight_.set_raw_data("1234");
  weight_.set_dims(0, int64_t{1} << 39);
  ExpectRefusal(kInvalid, "initializer 'w': float32[549755813888] takes 2199023255552 bytes");
}

TEST_F(BinaryTest, RefusesExternalDataThatIsNowhere) {
  weight_.set_data_location(onnx::TensorProto::EXTERNAL);
  ExpectRefusal(kInvalid, "initializer 'w': its external data has no location");
}

TEST_F(BinaryTest, StopsWhenCancelled) {
  const std::stop_source stop;
  stop.request_stop();
  const std::string bytes = model_.SerializeAsString();
  ExpectError(Import(Upload{.content = bytes, .stop = stop.get_token()}).status(),
              absl::StatusCode::kCancelled, "cancelled");
}

TEST_F(BinaryTest, RefusesSequences) {
  input_type_.mutable_sequence_type();
  ExpectRefusal(kUnimplemented, "input 'x': sequences");
}

TEST_F(BinaryTest, RefusesAnInitializerWithNoName) {
  weight_.clear_name();
  ExpectRefusal(kInvalid, "an initializer has no name");
}

TEST_F(BinaryTest, RefusesNamesThatAreNotUtf8) {
  onnx::NodeProto& node = *graph_.mutable_node(2);
  for (std::string* name :
       {node.mutable_name(), node.mutable_input(0), node.mutable_output(0),
        node.mutable_attribute(0)->mutable_name(), weight_.mutable_name(),
        graph_.mutable_input(0)->mutable_name(), graph_.mutable_output(0)->mutable_name(),
        input_type_.mutable_tensor_type()->mutable_shape()->mutable_dim(0)->mutable_dim_param()}) {
    name->push_back('\xFF');
    ExpectRefusal(kInvalid, R"(\xff' is not valid UTF-8)");
    name->pop_back();
  }
  node.set_name("größe");
  EXPECT_TRUE(Import(model_).ok());
  node.set_op_type("\xFF");
  ExpectRefusal(kUnimplemented, R"(unsupported operators: \xff)");
}

TEST_F(BinaryTest, RefusesOtherFiles) {
  ExpectError(ImportOnnx("").status(), kInvalid, "no graph");
  ExpectError(ImportOnnx(ModelText("g (float x) => (float x) {}")).status(), kInvalid,
              "not a binary ONNX model");
}

TEST_F(BinaryTest, RefusesDeepNesting) {
  onnx::GraphProto* inner = &graph_;
  for (int depth = 0; depth < 200; ++depth) inner = inner->add_node()->add_attribute()->mutable_g();
  ExpectRefusal(absl::StatusCode::kResourceExhausted, "nested more than 24 deep");
}

TEST_F(BinaryTest, RefusesMillionsOfEmptyEntries) {
  onnx::ModelProto one_function;
  one_function.add_functions();
  std::string bytes = one_function.SerializeAsString();
  for (int doubling = 0; doubling < 23; ++doubling) bytes += bytes;
  ExpectError(ImportOnnx(model_.SerializeAsString() + bytes).status(),
              absl::StatusCode::kResourceExhausted, "more than 8388608");
}

TEST_F(BinaryTest, RefusesEveryTruncation) {
  const std::string bytes = model_.SerializeAsString();
  for (size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_EQ(ImportOnnx(bytes.substr(0, length)).status().code(), kInvalid) << length;
  }
}

TEST_F(BinaryTest, ADamagedByteGivesAModelOrAClearError) {
  const std::string bytes = model_.SerializeAsString();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = bytes;
    damaged[trial % bytes.size()] = static_cast<char>(random());
    EXPECT_THAT(ImportOnnx(damaged).status().code(),
                testing::AnyOf(absl::StatusCode::kOk, kInvalid, kUnimplemented,
                               absl::StatusCode::kResourceExhausted));
  }
}

TEST(BinaryLoopTest, NeedsNeitherTripCountNorCondition) {
  onnx::ModelProto model = ProtoOf(R"(g (double x, double limit) => (double y) <bool yes = {1}> {
      y = Loop<body = b (i, go, v) => (again, next) {
        next = Mul(v, x)
        again = Less(next, limit) }>(count, yes, x) })");
  for (const int left_out : {0, 1}) {
    model.mutable_graph()->mutable_node(0)->set_input(left_out, "");
    const Probe probe(Import(model), {{"x", Number(2)}, {"limit", Number(100)}});
    EXPECT_THAT(probe.Value(), ElementsAre(128));
    EXPECT_THAT(probe.Derive({"x"}), ElementsAre(7 * 64));
  }
}

// The field numbers are those of a current onnx.proto.
TEST(BinaryFunctionTest, ReadsDefaultsAndOverloads) {
  onnx::ModelProto model = ProtoOf(R"(
      g (double x) => (double y) { y = my.F(x) given = my.F<a = 0.25>(x) other = my.F(x) }
      <domain: "my"> F (x) => (y) { y = LeakyRelu<alpha = @a>(x) }
      <domain: "my"> F (x) => (y) { y = Neg(x) })");
  onnx::AttributeProto half;
  ASSERT_TRUE(onnx::OnnxParser::Parse(half, "a = 0.5").IsOK());
  model.mutable_functions(0)->mutable_unknown_fields()->AddLengthDelimited(
      11, half.SerializeAsString());
  model.mutable_functions(1)->mutable_unknown_fields()->AddLengthDelimited(13, "negate");
  std::string& overload =
      *model.mutable_graph()->mutable_node(2)->mutable_unknown_fields()->AddLengthDelimited(8);
  overload = "negate";
  const Probe probe(Import(model), {{"x", Number(-8)}});
  EXPECT_THAT(probe.Value(), ElementsAre(-4));
  EXPECT_THAT(probe.Value("given"), ElementsAre(-2));
  EXPECT_THAT(probe.Value("other"), ElementsAre(8));
  overload = "missing";
  ExpectError(Import(model).status(), kUnimplemented, "unsupported operators: my.F:missing");
}

}  // namespace
}  // namespace gradwire
