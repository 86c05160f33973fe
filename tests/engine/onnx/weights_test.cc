// Which initializers train. The marks and names are those that PyTorch's exporters write.
#include <gmock/gmock.h>

#include <map>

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
  AddMetadata(*model.mutable_graph(), 16, "pkg.torch.export.ExportedProgram.graph_signature",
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

}  // namespace
}  // namespace gradwire
