// Sparse inputs, initializers and constants.
#include "tests/engine/onnx/probe.h"
#include "tests/engine/onnx/protos.h"

namespace gradwire {
namespace {

using testing::ElementsAre;

// The input S, as a call gives it.
std::vector<NamedTensor> SparseInput(const Tensor& values, const Dims& coordinates, Dims shape) {
  const int64_t rank = std::ssize(shape);
  shape.insert(shape.begin(), 0);
  return {{"S", values},
          {"S:indices", Tensor::Of<int64_t>({std::ssize(coordinates) / rank, rank}, coordinates)},
          {"S:shape", Tensor::Zeros({DType::kBool, shape}).value()}};
}

// Text has no sparse types, so this makes the first input sparse.
absl::StatusOr<Model> ImportSparse(absl::string_view graph) {
  onnx::ModelProto model = ProtoOf(graph);
  onnx::TypeProto& type = *model.mutable_graph()->mutable_input(0)->mutable_type();
  const std::string same_fields = type.tensor_type().SerializeAsString();
  EXPECT_TRUE(type.mutable_sparse_tensor_type()->ParseFromString(same_fields));
  return Import(model);
}

absl::StatusOr<Model> WithSparseInput(absl::string_view nodes) {
  return ImportSparse(
      absl::StrCat("g (double[M, N] S, double[] x) => (double[] y) { D = Identity(S)", nodes, "}"));
}

// S is [[0, 2, 0], [3, 0, 9]], with the 9 given in two parts.
Probe At(absl::string_view nodes, const Dims& x_shape) {
  auto inputs = SparseInput(List({4, 2, 3, 5}), {1, 2, 0, 1, 1, 0, 1, 2}, {2, 3});
  inputs.push_back({"x", DistinctNumbers(x_shape)});
  return {WithSparseInput(nodes), inputs};
}

TEST(SparseInputTest, MostOperatorsSeeTheDenseTensor) {
  const Probe probe = At("y = Mul(S, S)", {});
  EXPECT_THAT(probe.Value(), ElementsAre(0, 4, 0, 9, 0, 81));
  EXPECT_THAT(probe.Derive({"S"}), ElementsAre(18, 4, 6, 18));
}

TEST(SparseInputTest, ProductsAgreeWithDenseOnes) {
  for (const auto& [product, shape] : std::vector<std::pair<std::string, Dims>>{
           {"MatMul(S, x)", {3, 4}},
           {"MatMul(S, x)", {3}},
           {"MatMul(S, x)", {2, 3, 2}},
           {"MatMul(x, S)", {4, 2}},
           {"MatMul(x, S)", {2}},
           {"MatMul(x, S)", {2, 3, 2}},
           {"Gemm<alpha = 2.0, beta = 0.5>(S, x, S)", {3, 3}},
           {"Gemm<transA = 1>(S, x)", {2, 4}},
           {"Gemm<transB = 1>(S, x)", {4, 3}},
           {"Gemm<transA = 1>(x, S)", {2, 4}},
           {"Gemm<transB = 1>(x, S)", {4, 3}},
           {"Gemm<transB = 1>(S, S)", {}},
       }) {
    SCOPED_TRACE(product + ToString(shape));
    std::string dense = product;
    std::ranges::replace(dense, 'S', 'D');
    const Probe actual = At("y = " + product, shape);
    const Probe expected = At("y = " + dense, shape);
    EXPECT_EQ(actual.Type(), expected.Type());
    ExpectNear(actual.Value(), expected.Value(), 1e-14);
    for (const auto kind : {GradientCall::Kind::kJacobian, GradientCall::Kind::kHessian}) {
      ExpectNear(actual.Derive({"S", "x"}, kind), expected.Derive({"S", "x"}, kind), 1e-14);
    }
  }
}

// The dense matrix would take 80 GB.
TEST(SparseInputTest, AProductNeverMakesItDenseEvenInALoopOrAGradient) {
  constexpr int64_t kSize = 100'000;
  auto inputs = SparseInput(List({2, 3}), {0, kSize - 1, kSize - 1, 0}, {kSize, kSize});
  inputs.push_back({"x", List(Numbers(kSize, 1))});
  const Probe probe(WithSparseInput(R"(
      two = Constant<value_int = 2>()
      v = Loop<body = b (i, go, u) => (go, next) { next = MatMul(S, u) }>(two, , x)
      y = ReduceSum(v)
      slope = ai.onnx.preview.training.Gradient<xs = ["S"], zs = ["x"], y = "y">(S, x))"),
                    inputs);
  EXPECT_THAT(probe.Value(), ElementsAre(12));
  EXPECT_THAT(probe.Derive({"S"}), ElementsAre(6, 4));
  EXPECT_THAT(probe.Value("slope"), ElementsAre(6, 4));
}

TEST(SparseInputTest, MayHaveNoValues) {
  auto inputs = SparseInput(List({}), {}, {2, 3});
  inputs.push_back({"x", List({1, 2, 3})});
  const Probe probe(WithSparseInput("y = MatMul(S, x)"), inputs);
  EXPECT_THAT(probe.Value(), ElementsAre(0, 0));
  EXPECT_EQ(probe.Value("D"), Numbers(6));
}

TEST(SparseInputTest, MayHoldIntegersOfAnyRank) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  const Probe probe(
      ImportSparse("g (int64[2, 1, 2] S) => (int64[] y) { y = Identity(S) }"),
      SparseInput(Tensor::Of<int64_t>({2}, {kOdd, -kOdd}), {1, 0, 0, 0, 0, 1}, {2, 1, 2}));
  const auto y = probe.Evaluate();
  ASSERT_TRUE(y.ok()) << y.status();
  EXPECT_THAT(y->values<int64_t>(), ElementsAre(0, -kOdd, kOdd, 0));
}

TEST(SparseInputTest, BoolsAtOnePlaceAreJoinedWithOr) {
  const Probe probe(
      ImportSparse("g (bool[3] S) => (bool[] y) { y = Identity(S) }"),
      SparseInput(Tensor::Of<bool>({4}, {true, true, false, false}), {2, 2, 2, 0}, {3}));
  EXPECT_THAT(probe.Value(), ElementsAre(0, 0, 1));
}

TEST(SparseInputTest, RefusesWhatDoesNotFit) {
  const auto model = WithSparseInput("y = MatMul(S, x)");
  const auto at = [&](const Dims& coordinates, const Numbers& x) {
    auto inputs = SparseInput(List({1}), coordinates, {2, 3});
    inputs.push_back({"x", List(x)});
    return Probe(model, inputs);
  };
  for (const Dims& coordinates : {Dims{2, 0}, Dims{0, 3}, Dims{-1, 0}, Dims{1, -1}}) {
    const Probe probe = at(coordinates, {1, 2, 3});
    ExpectError(probe.Evaluate().status(), kInvalid, "node 'y' (MatMul): index");
    ExpectError(probe.Evaluate("D").status(), kInvalid, "sparse tensor 'S': index");
  }
  ExpectError(at({0, 0, 1, 1}, {1, 2, 3}).Evaluate().status(), kInvalid, "indices for each value");
  ExpectError(at({0, 0}, {1, 2}).Evaluate().status(), kInvalid,
              "not 3 in the sparse operand and 2");
  ExpectError(ImportSparse("g (double[2] S) => (double[2] S) {}").status(),
              absl::StatusCode::kUnimplemented, "output 'S' is sparse");
}

class SparseValueTest : public testing::Test {
 protected:
  // [[0, 2, 0], [3, 0, 9]]
  SparseValueTest() {
    sparse_.add_dims(2);
    sparse_.add_dims(3);
    *sparse_.mutable_values() = TensorOf("double[3] S = {2, 3, 9}");
    SetIndices("int64[3] {1, 3, 5}");
  }

  static onnx::TensorProto TensorOf(const char* text) {
    onnx::TensorProto tensor;
    EXPECT_TRUE(onnx::OnnxParser::Parse(tensor, text).IsOK()) << text;
    return tensor;
  }
  void SetIndices(const char* text) { *sparse_.mutable_indices() = TensorOf(text); }

  Probe AsInitializer() const {
    onnx::ModelProto model =
        ProtoOf("g (double[3] x) => (double[2] y) { y = MatMul(S, x) D = Identity(S) }");
    *model.mutable_graph()->add_sparse_initializer() = sparse_;
    return {Import(model), {{"x", List({1, 10, 100})}}};
  }

  onnx::SparseTensorProto sparse_;
};

TEST_F(SparseValueTest, AnInitializersValuesAreAWeightInEitherIndexForm) {
  for (const char* indices : {"int64[3] {1, 3, 5}", "int64[3, 2] {0, 1, 1, 0, 1, 2}"}) {
    SetIndices(indices);
    const Probe probe = AsInitializer();
    EXPECT_THAT(probe.Weights(), ElementsAre("S*"));
    EXPECT_THAT(probe.Value(), ElementsAre(20, 903));
    EXPECT_THAT(probe.Value("D"), ElementsAre(0, 2, 0, 3, 0, 9));
    EXPECT_THAT(probe.Derive({"S", "x"}), ElementsAre(10, 1, 100, 3, 2, 9));
  }
}

TEST_F(SparseValueTest, AConstantIsNoWeight) {
  onnx::ModelProto model = ProtoOf(
      "g (double[3] x) => (double[2] y, double[2, 3] S) { S = Constant() y = MatMul(S, x) }");
  onnx::AttributeProto& attribute = *model.mutable_graph()->mutable_node(0)->add_attribute();
  attribute.set_name("sparse_value");
  attribute.set_type(onnx::AttributeProto::SPARSE_TENSOR);
  *attribute.mutable_sparse_tensor() = sparse_;
  const Probe probe(Import(model), {{"x", List({1, 10, 100})}});
  EXPECT_THAT(probe.Weights(), ElementsAre());
  EXPECT_THAT(probe.Value(), ElementsAre(20, 903));
  EXPECT_THAT(probe.Value("S"), ElementsAre(0, 2, 0, 3, 0, 9));
}

TEST_F(SparseValueTest, RefusesBadIndicesAndValues) {
  for (const auto& [indices, message] : std::vector<std::pair<const char*, const char*>>{
           {"int64[3] {1, 3, 6}", "initializer 'S': index 6 of value 2 is out of range"},
           {"int64[3] {-1, 3, 5}", "index -1 of value 0"},
           {"int64[3, 2] {0, 1, 0, 3, 1, 2}", "index 3 of value 1"},
           {"int64[2] {1, 3}", "must be int64[3] or int64[3, 2], not int64[2]"},
           {"int32[3] {1, 3, 5}", "not int32[3]"},
       }) {
    SetIndices(indices);
    ExpectError(AsInitializer().Evaluate().status(), kInvalid, message);
  }
  sparse_.mutable_values()->add_dims(1);
  ExpectError(AsInitializer().Evaluate().status(), kInvalid, "must have one axis, not 2");
}

}  // namespace
}  // namespace gradwire
