// Which initializers train. The marks and names are those that PyTorch's exporters write.
#include <gmock/gmock.h>

#include <map>

#include "absl/strings/str_replace.h"
#include "tests/engine/onnx/protos.h"

namespace gradwire {
namespace {

using Roles = std::map<std::string, std::string>;

Roles RolesIn(const onnx::ModelProto& proto) {
  const absl::StatusOr<Model> model = Import(proto);
  if (!model.ok()) return {{"error", model.status().ToString()}};
  Roles roles;
  for (const NamedTensor& constant : model->graph->constants()) roles[constant.name] = "constant";
  for (const WeightSpec& weight : model->graph->weights()) {
    roles[weight.name] = weight.trainable ? "trainable" : "frozen";
  }
  return roles;
}

// Adds to metadata_props, which has field number `number` in `message`.
void AddMetadata(auto& message, int number, const std::string& key, const std::string& value) {
  onnx::StringStringEntryProto entry;
  entry.set_key(key);
  entry.set_value(value);
  message.mutable_unknown_fields()->AddLengthDelimited(number, entry.SerializeAsString());
}

void Mark(onnx::ModelProto& model, const std::string& name, const std::string& key,
          const std::string& value) {
  onnx::ValueInfoProto& info = *model.mutable_graph()->add_value_info();
  info.set_name(name);
  AddMetadata(info, 4, key, value);
}

constexpr const char* kKind = "pkg.torch.export.graph_signature.InputSpec.kind";
constexpr const char* kSignature = "pkg.torch.export.ExportedProgram.graph_signature";
constexpr const char* kFoldedFrom = "pkg.onnxscript.optimizer.folded_from";

TEST(WeightsTest, HandWrittenFloatsTrainUnlessNoGradientReachesThem) {
  const auto model = ProtoOf(R"(
      g (float[2, 2] x, int64[2] labels, float[2] listed = {0, 1}) => (float y)
        <float leak = {0.1}, float threshold = {0.5}, float[2] classes = {1, 2},
         int64[2] shape = {2, 2}, float val_7 = {2}, float[2] val_8 = {1, 2}> {
        a = ai.gradwire.GeneralRelu(x, leak)
        b = Sum(a, listed, val_7, val_8)
        high = Greater(b, threshold)
        c = Where(high, b, leak)
        d = Reshape(c, shape)
        y = SoftmaxCrossEntropyLoss(d, labels, classes)
      })");
  EXPECT_EQ(RolesIn(model), (Roles{{"leak", "trainable"},
                                   {"listed", "trainable"},
                                   {"threshold", "frozen"},
                                   {"classes", "frozen"},
                                   {"shape", "constant"},
                                   {"val_7", "constant"},
                                   {"val_8", "frozen"}}));
  EXPECT_THAT(Import(model).value().graph->inputs(), testing::SizeIs(2));
}

TEST(WeightsTest, MarksDecideBeforeUsesAndUsesBeforeNames) {
  auto model = ProtoOf(R"(
      g (float[1, 2] x) => (float[1, 2] y)
        <float beta = {1}, float[2, 1] projection = {1, 2}, float scale = {3}, float bound = {6},
         float[2] triu = {5, 7}, float[1, 2] val_147 = {1, 2}, float[1] val_29 = {0.25}> {
        a = Sum(x, beta, scale, bound, triu)
        b = MatMul(a, projection)
        c = MatMul(b, val_147)
        y = PRelu(c, val_29)
      })");
  Mark(model, "beta", kKind, "PARAMETER");
  Mark(model, "projection", kKind, "BUFFER");
  Mark(model, "scale", kKind, "CONSTANT_TENSOR");
  EXPECT_EQ(RolesIn(model), (Roles{{"beta", "trainable"},
                                   {"projection", "frozen"},
                                   {"scale", "constant"},
                                   {"bound", "constant"},
                                   {"triu", "frozen"},
                                   {"val_147", "trainable"},
                                   {"val_29", "trainable"}}));
}

TEST(WeightsTest, AFoldedTensorTrainsIfAParameterWentIntoIt) {
  auto model = ProtoOf(R"(
      g (float[1, 2] x) => (float[1, 1] y)
        <float[1, 2] unsqueeze = {1, 2}, float[2, 1] val_3 = {1, 2}> {
        a = Add(x, unsqueeze)
        y = MatMul(a, val_3)
      })");
  AddMetadata(*model.mutable_graph(), 16, kSignature,
              "\n# inputs\np_pos: PARAMETER target='pos'\nb_basis: BUFFER target='basis'\n");
  Mark(model, "unsqueeze", kFoldedFrom, "['pos', 'val_7']");
  Mark(model, "val_3", kFoldedFrom, "['basis']");
  EXPECT_EQ(RolesIn(model), (Roles{{"unsqueeze", "trainable"}, {"val_3", "frozen"}}));
}

TEST(WeightsTest, TheOlderExportersMasksAreKnownByTheirValues) {
  auto model = ProtoOf(R"(
      g (float[2] x) => (float[2] y)
        <float[2] keep = {1, 0}, float[2] hide = {0, -10000}, float[2] bias = {0, 0},
         float[2] gain = {1, 1}, float[2, 2] eye = {1, 0, 0, 1}> {
        a = Sum(x, keep, hide, bias, gain)
        y = MatMul(a, eye)
      })");
  model.set_producer_name("pytorch");
  EXPECT_EQ(RolesIn(model), (Roles{{"keep", "frozen"},
                                   {"hide", "frozen"},
                                   {"bias", "trainable"},
                                   {"gain", "trainable"},
                                   {"eye", "trainable"}}));
}

constexpr const char* kMerged = R"(
    g (float x) => (float y, float returned) <float first = {0}> {
      second = Identity(first)
      returned = Identity(first)
      a = Add(x, first)
      y = Sub(a, second)
    })";

TEST(WeightsTest, TheOlderExportersMergedWeightsTrainApart) {
  auto proto = ProtoOf(kMerged);
  proto.set_producer_name("pytorch");
  ASSERT_EQ(RolesIn(proto), (Roles{{"first", "trainable"}, {"second", "trainable"}}));
  const auto result = SharedEngine().Gradient(
      *Import(proto),
      {.inputs = {{"x", Tensor::Of<float>({}, {1})}}, .of = "y", .wrt = {"first", "second"}});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(result->gradients[0].tensor.DoubleAt(0), 1);
  EXPECT_EQ(result->gradients[1].tensor.DoubleAt(0), -1);
}

TEST(WeightsTest, AnyOtherIdentityKeepsItsWeightTied) {
  auto model = ProtoOf(kMerged);
  EXPECT_EQ(RolesIn(model), (Roles{{"first", "trainable"}}));
  model.set_producer_name("pytorch");
  Mark(model, "first", kKind, "PARAMETER");
  EXPECT_EQ(RolesIn(model), (Roles{{"first", "trainable"}}));
}

// The PyTorch call that a node came from.
struct Call {
  std::string name;
  std::string op;
  std::string arguments;
  std::string module;
};

// A file as the current exporter writes it, with a call for each node. `tensors` are the module's:
// parameters, but for one named "buffer".
onnx::ModelProto Exported(absl::string_view graph, const std::vector<std::string>& tensors,
                          const std::vector<Call>& calls) {
  onnx::ModelProto model = ProtoOf(graph);
  std::string signature = "\n# inputs\nx: USER_INPUT\n";
  for (const std::string& name : tensors) {
    const char* kind = name == "buffer" ? "BUFFER" : "PARAMETER";
    absl::StrAppend(&signature, "p_", absl::StrReplaceAll(name, {{".", "_"}}), ": ", kind,
                    " target='", name, "'\n");
    Mark(model, name, kKind, kind);
  }
  AddMetadata(*model.mutable_graph(), 16, kSignature, signature);
  for (int i = 0; i < std::ssize(calls); ++i) {
    const Call& call = calls[i];
    onnx::NodeProto& node = *model.mutable_graph()->mutable_node(i);
    AddMetadata(
        node, 9, "pkg.torch.onnx.fx_node",
        absl::StrCat("%", call.name, " : [num_users=1] = call_function[target=torch.ops.aten.",
                     call.op, ".default](args = (", call.arguments, "), kwargs = {})"));
    AddMetadata(node, 9, "pkg.torch.onnx.name_scopes",
                absl::StrCat("['', '", call.module, "', '", call.name, "']"));
  }
  return model;
}

using Gradients = std::map<std::string, double>;

// Of the sum of the output, where x is [[1, 2]], with respect to the first element of each weight.
Gradients GradientsIn(const onnx::ModelProto& proto) {
  const Model model = Import(proto).value();
  Gradients gradients;
  for (const WeightSpec& weight : model.graph->weights()) {
    if (!weight.trainable) continue;
    const auto result = SharedEngine().Gradient(
        model, {.inputs = {{"x", Tensor::Of<float>({1, 2}, {1, 2})}}, .wrt = {weight.name}});
    gradients[weight.name] = result.value().gradients[0].tensor.DoubleAt(0);
  }
  return gradients;
}

TEST(WeightsTest, TheCurrentExportersMergedWeightsTrainApartAndSharedOnesTogether) {
  const auto model = Exported(R"(
      g (float[1, 2] x) => (float[1, 2] y) <float[2] first = {3, 3}> {
        a = Mul(x, first)
        b = Add(a, first)
        c = Add(first, b)
        d = Sub(c, first)
        y = Sub(d, first)
      })",
                              {"first", "n.second", "buffer"},
                              {{"a", "mul", "%x, %p_first"},
                               {"b", "add", "%a, %p_n_second"},
                               {"c", "add", "%p_n_second, %dropout"},
                               {"d", "sub", "%c, %p_buffer"},
                               {"y", "sub", "%d, %full_1"}});
  EXPECT_EQ(RolesIn(model), (Roles{{"first", "trainable"},
                                   {"n.second", "trainable"},
                                   {"buffer", "frozen"},
                                   {"first.constant", "frozen"}}));
  EXPECT_EQ(GradientsIn(model), (Gradients{{"first", 1}, {"n.second", 2}}));
}

TEST(WeightsTest, ADroppedBiasOfZerosComesBackAndATiedMatrixStaysOne) {
  const auto model = Exported(R"(
      g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] tied = {2, 0, 0, 2}> {
        a = Gemm<transB = 1>(x, tied)
        b = Gemm(a, tied)
        y = Gemm<transB = 1>(b, tied)
      })",
                              {"a.weight", "a.bias", "b.bias", "tied"},
                              {{"a", "linear", "%x, %p_tied, %p_a_bias", "a"},
                               {"b", "addmm", "%p_b_bias, %a, %p_tied"},
                               {"y", "linear", "%b, %p_tied"}});
  EXPECT_EQ(GradientsIn(model), (Gradients{{"a.bias", 4}, {"b.bias", 2}, {"tied", 12}}));
}

TEST(WeightsTest, FoldedWeightsThatWereMergedTrainApart) {
  auto model = Exported(R"(
      g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] val_0 = {2, 0, 0, 2}, float[2] add = {1, 1}> {
        a = MatMul(x, val_0)
        b = MatMul(a, val_0)
        c = Mul(b, add)
        y = Add(c, add)
      })",
                        {"a.weight", "b.weight", "c.weight", "d.weight"},
                        {{"a", "linear", "%x, %p_a_weight"},
                         {"b", "linear", "%a, %p_b_weight"},
                         {"c", "mul", "%b, %add", "c"},
                         {"y", "add", "%c, %add_1", "d"}});
  Mark(model, "val_0", kFoldedFrom, "['a.weight']");
  Mark(model, "add", kFoldedFrom, "['c.weight', 'val_1']");
  EXPECT_EQ(GradientsIn(model),
            (Gradients{{"val_0", 2}, {"b.weight.T", 2}, {"add", 4}, {"d.weight.folded", 1}}));
}

TEST(WeightsTest, ARestoredWeightTakesNoNameThatIsInUseOrIsNotText) {
  const auto with_second = [](const std::string& name) {
    return Exported(
        "g (float[1, 2] x) => (float[1, 2] y) <float w = {3}> { mean = Add(x, w) y = Sub(mean, w) "
        "}",
        {"w", name}, {{"mean", "add", "%x, %p_w"}, {"y", "sub", "%mean, %p_" + name}});
  };
  EXPECT_EQ(GradientsIn(with_second("mean")), (Gradients{{"w", 2}, {"mean.0", -2}}));
  EXPECT_EQ(RolesIn(with_second("\xff")), (Roles{{"w", "trainable"}}));
}

}  // namespace
}  // namespace gradwire
