// Text models that must be refused, and what the message must say.
#include <gmock/gmock.h>

#include "engine/onnx/import.h"
#include "tests/engine/onnx/probe.h"

namespace gradwire {
namespace {

struct Refusal {
  const char* text;
  const char* message;
  absl::StatusCode code = kInvalid;
  int opset = 21;
};

// Each text is the body of a graph that has these tensors.
void ExpectNodesRefused(const std::vector<Refusal>& refusals) {
  for (const Refusal& refusal : refusals) {
    SCOPED_TRACE(refusal.text);
    const std::string graph = absl::StrCat(
        R"(g (float[2, 3] x, int64[2, 2] n) => (float[] y)
           <int64[1] zero = {0}, int64[1] one = {1}, int64[2] ones = {1, 1}, int64[2] opens = {-1, -1},
            int64[2] fourths = {4, -1}, int64[3] zeros = {0, 0, 0}, float[2] pair = {1, 2},
            int64[3] huge = {4294967296, 4294967296, -1}, bool yes = {1}> {)",
        refusal.text, "}");
    ExpectError(ImportGraph(graph, refusal.opset).status(), refusal.code, refusal.message);
  }
}

TEST(RefusalsTest, ListsEveryUnsupportedOperatorOnce) {
  const auto model = ImportGraph(R"(g (string[2] x) => (float[2] y) {
      a = RegexFullMatch(x)
      b = my.Own(a)
      c = RegexFullMatch(b)
      d = Relu(c)
      y = If<then_branch = then () => (float[2] t) { t = StringSplit(d) u = my.F(t) }>(x) }
      <domain: "my"> F (a) => (b) { b = StringConcat(a, a) }
      <domain: "my"> F_backward (a, db) => (da) { da = ImageDecoder(db) })");
  EXPECT_EQ(model.status(),
            absl::UnimplementedError("unsupported operators: ImageDecoder, RegexFullMatch, "
                                     "StringConcat, StringSplit, my.Own"));
}

TEST(RefusalsTest, WrongInputsAndOutputs) {
  ExpectNodesRefused({
      {"y = Add(x)", "node 'y' (Add): the number of inputs must be 2, not 1"},
      {"y = Gemm(x, x, x, x)", "inputs must be 2 to 3, not 4"},
      {"y = Sum()", "inputs must be 1 or more, not 0"},
      {"y = Add(x, )", "input 1 is missing"},
      {"y = Concat<axis = 0>(x, , x)", "input 1 is missing"},
      {"y, z = Relu(x)", "outputs must be 1, not 2"},
      {"= Relu(x) y = Relu(x)", "outputs must be 1, not 0"},
      {"y = Unsqueeze(x)", "input 1 (axes) is missing"},
      {"y = Slice(x, zero)", "input 2 (ends) is missing"},
      {"y = Relu(nowhere)", "nowhere"},
      {"y = Relu(z) z = Relu(y)", "cycle"},
      {"y = Relu(x) y = Neg(x)", "'y'"},
  });
}

TEST(RefusalsTest, WrongAttributes) {
  ExpectNodesRefused({
      {"y = Elu<alpha = 1>(x)", "attribute 'alpha' must be a float, not an integer"},
      {"y = Transpose<perm = 1>(x)", "must be a list of integers, not an integer"},
      {"y = Elu<alhpa = 1.0>(x)", "no attribute 'alhpa'"},
      {"y = Elu<alpha = 1.0, alpha = 2.0>(x)", "attribute 'alpha' is given twice"},
      {"y = Elu<alpha = @outer>(x)", "attribute 'alpha': it has no value"},
      {"y = Gelu<approximate = tanh>(x)", "a quoted string"},
      {R"(y = Gelu<approximate = "fast">(x))", "must be 'none' or 'tanh', not 'fast'"},
      {"y = Celu<alpha = 0.0>(x)", "must not be 0"},
      {"y = Concat(x, x)", "attribute 'axis' is missing"},
      {"y = Cast(x)", "attribute 'to' is missing"},
      {"y = Cast<to = -1>(x)", "-1 is not an element type"},
      {"y = Constant()", "attribute 'value' is missing"},
      {"y = Constant<value_int = 1, value_float = 1.0>()", "more than one value"},
      {"y = ConstantOfShape<value = float[2] {1, 2}>(one)", "one element, not 2"},
      {"y, z = Split<num_outputs = 3>(x)", "'num_outputs' is 3, but the node has 2 outputs"},
  });
}

TEST(RefusalsTest, TheFormOfAnotherOpset) {
  ExpectNodesRefused({
      {"y = ReduceMean<axes = [0]>(x)", "'axes' is an attribute before opset 18"},
      {"y = ReduceMean(x, zero)", "the model's opset is 17", kInvalid, 17},
      {"y = Clip<min = 0.0>(x)", "'min' is an attribute before opset 11"},
      {"y = Slice<starts = [0], ends = [1]>(x, , , , one)", "'steps'", kInvalid, 9},
      {"y, z = Split<axis = 1>(x)", "cannot split an axis of size 3 into [2, 2]", kInvalid, 17},
      {"y = Relu(x)", "opset 6 of domain \"\" is not supported, only 7 to 29", kUnimplemented, 6},
      {"y = Relu(x)", "opset 30", kUnimplemented, 30},
  });
}

TEST(RefusalsTest, OperandsThatDoNotFit) {
  ExpectNodesRefused({
      {"y = ai.gradwire.GeneralRelu(n)", "(ai.gradwire.GeneralRelu): the operator takes floating"},
      {"s = Constant<value_floats = [6.0]>() y = Reshape(x, s)", "integers, not float32[1]"},
      {"y = Reshape(x, opens)", "only one size may be -1"},
      {"y = Reshape(x, fourths)", "6 elements"},
      {"y = Reshape(x, zeros)", "no axis 2"},
      {"y = Reshape(x, huge)", "past the limit", absl::StatusCode::kResourceExhausted},
      {"y = Expand(x, fourths)", "cannot broadcast"},
      {"y = ConstantOfShape(opens)", "negative size"},
      {"y = Flatten<axis = 3>(x)", "axis 3 is out of range"},
      {"y = Squeeze(x, one)", "axis 1 must have size 1, not 3"},
      {"y = Unsqueeze(x, ones)", "axis 1 is named twice"},
      {"y = Slice(x, zero, ones)", "must be equally long"},
      {"y = Slice(x, zero, one, one, zero)", "a step must not be 0"},
      {"y = Slice(x, zeros, zeros)", "axis 2 is out of range"},
      {"y = Split(x, ones)", "2 sizes for 1 outputs"},
      {"y, z = Split<axis = 1>(x, fourths)", "cannot split an axis of size 3 into [4, -1]"},
      {"y = Gemm(pair, x)", "rank 2, not 1 and 2"},
      {"y = MatMul(x, pair)", "3 columns"},
      {"y = PRelu(pair, x)", "cannot broadcast"},
      {"y = LayerNormalization<axis = 2>(x, x)", "axis 2 is out of range"},
      {"y = Dropout(x, , one)", "training_mode must be one bool"},
      {"y = SoftmaxCrossEntropyLoss(x, zeros)", "3 labels for 2 rows"},
      {"y = SoftmaxCrossEntropyLoss(x, n)", "labels one less"},
      {"y = NegativeLogLikelihoodLoss(x, pair)", "labels must be integers"},
      {"y = NegativeLogLikelihoodLoss(x, ones, pair)", "the weights of 3 classes"},
  });
}

TEST(RefusalsTest, WhatTheEngineLacks) {
  ExpectNodesRefused({
      {"y = Cast<to = 17>(x)", "float8e4m3fn", kUnimplemented},
      {"y = LayerNormalization<stash_type = 7>(x, x)", "stash_type"},
      {R"(y = Constant<value = string {"a"}>())", "element type string", kUnimplemented},
      {R"(y = Constant<value_string = "a">())", "strings", kUnimplemented},
      {R"(y = Constant<value_strings = ["a"]>())", "strings", kUnimplemented},
      {"y = Constant<value = float16 {1}>()", "use Cast", kUnimplemented},
  });
}

TEST(RefusalsTest, TextThatTheParserWouldMisread) {
  ExpectNodesRefused({
      {"y = Constant<value_floats = [1, 2.5]>()", "only integers, only floats"},
      {"y = Transpose<perm = [1, x, 0]>(x)", "only integers, only floats"},
      {"y = Constant<value = int32 {4294967297}>()", "out of range for int32"},
      {"y = Constant<value = uint64 {-1}>()", "out of range for uint64"},
      {"y = Constant<value = int8 {128}>()", "128 is out of range for int8"},
      {"y = Constant<value = bool {2}>()", "2 is out of range for bool"},
      {"y = Constant<value = float {1e39}>()", "out of range"},
      {"y = Constant<value_int = 99999999999999999999>()", "out of range"},
      {"y = Elu<alpha = -inf>(x)", "malformed"},
      {"y = Constant<value = float[3] {1, 2}>()", "float32[3] takes 3 elements, but 2 came"},
      {"y = Constant<value = float[1000000, 1000000] {1}>()", "but 1 came"},
      {"y = Constant<value = float[4294967296, 4294967296] {}>()", "past the limit"},
      {"y = Constant<value = float[-1] {}>()", "negative size"},
      {"y = (x)", "a node has no operator"},
  });
}

TEST(RefusalsTest, BrokenText) {
  const std::string good = ModelText("g (float x) => (float y) { y = Relu(x) }");
  ASSERT_TRUE(ImportOnnxText(good).ok());
  for (size_t length = 0; length < good.size(); ++length) {
    EXPECT_EQ(ImportOnnxText(good.substr(0, length)).status().code(), kInvalid) << length;
  }
  ExpectError(ImportOnnxText(good + "\n  junk").status(), kInvalid, "line 3, column 7: Expected");
  ExpectError(ImportOnnxText(good + '\0' + "junk").status(), kInvalid, "NUL");
  ExpectError(ImportOnnxText("g (float x) => (float y) { y = Relu(x) }").status(), kInvalid,
              R"(opset_import lacks an entry such as "" : 29)");
  ExpectError(ImportGraph("g (x) => (float y) { y = Relu(x) }").status(), kInvalid,
              "input 'x': it has no type");
  ExpectError(ImportGraph("g (float x) => () {}").status(), kInvalid, "no outputs");
  ExpectError(ImportGraph("g (float[-2] x) => (float[] x) {}").status(), kInvalid, "negative");
}

TEST(RefusalsTest, TextPastALimit) {
  // The braces in strings and comments must not count as closing the others.
  const std::string level = "y = If<s = \"}\", # }\n body = g () => (y) {";
  ExpectError(ImportGraph("g () => (float y) {" + Repeated(level, 100'000)).status(),
              absl::StatusCode::kResourceExhausted, "nested more than 32 deep");
  ExpectError(ImportOnnxText(std::string((16 << 20) + 1, ' ')).status(),
              absl::StatusCode::kResourceExhausted, "16 MiB");
  ExpectError(ImportGraph("g () => (float y) {" + Repeated("=()", 700'000)).status(),
              absl::StatusCode::kResourceExhausted, "2097152 words");
}

TEST(TextTest, AcceptsCommentsAndWindowsFiles) {
  const auto model = ImportOnnxText(
      "\xEF\xBB\xBF# A \"quote {\r\n" +
      ModelText("g (float x) => (float y) { # = [a\r\n y = ai.onnx.Relu(x) }\r\n# The end"));
  EXPECT_TRUE(model.ok()) << model.status();
}

}  // namespace
}  // namespace gradwire
