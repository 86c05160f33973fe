// Keeps docs/models.md true.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "absl/strings/str_split.h"
#include "engine/onnx/import.h"
#include "tests/engine/onnx/probe.h"

namespace gradwire {
namespace {

// The part of the page between two markers.
std::string Between(const std::string& open, const std::string& close) {
  std::ostringstream page;
  page << std::ifstream(DOCS "/models.md").rdbuf();
  const std::string rest = page.str().substr(page.str().find(open) + open.size());
  return rest.substr(0, rest.find(close));
}

TEST(ModelsPageTest, ListsExactlyTheOperators) {
  const std::vector<std::string> pieces =
      absl::StrSplit(Between("| Family | Operators |", "\n\n"), '`');
  std::vector<std::string> listed;
  for (size_t quoted = 1; quoted < pieces.size(); quoted += 2) listed.push_back(pieces[quoted]);
  EXPECT_THAT(listed, testing::UnorderedElementsAreArray(OperatorNames()));
}

TEST(ModelsPageTest, TheExampleGivesWhatThePageSays) {
  const auto model = ImportOnnxText(Between("```onnx", "```"));
  ASSERT_TRUE(model.ok()) << model.status();
  const auto result =
      SharedEngine().Gradient(*model, {.inputs = {{"x", Tensor::Of<float>({4}, {-2, 0, 1, 7})}},
                                       .wrt = {"leak", "sub", "maxv"},
                                       .cotangent = Tensor::Of<float>({4}, {1, 1, 1, 1})});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_THAT(result->value.tensor.values<float>(),
              testing::Pointwise(testing::FloatEq(), {-0.6F, -0.4F, 0.6F, 6.0F}));
  EXPECT_EQ(result->gradients[0].tensor.DoubleAt(0), -2);
  EXPECT_EQ(result->gradients[1].tensor.DoubleAt(0), -3);
  EXPECT_EQ(result->gradients[2].tensor.DoubleAt(0), 1);
}

// The first example under a heading.
absl::StatusOr<Model> ExampleOf(const std::string& heading) {
  const std::string section = Between(heading + "\n", "\n```\n");
  return ImportOnnxText(section.substr(section.find("<ir_version")));
}

TEST(ModelsPageTest, SoDoThoseOfEachSection) {
  const Probe power(ExampleOf("## Control flow"), {{"x", Number(3)}, {"n", Count(4)}});
  EXPECT_EQ(power.Value(), Numbers{81});
  EXPECT_EQ(power.Derive({"x"}), Numbers{108});
  const Probe step(ExampleOf("### Custom rules"), {{"x", List({-2, 3})}});
  EXPECT_EQ(step.Value(), (Numbers{-1, 1}));
  EXPECT_EQ(step.Derive({"x"}), (Numbers{1, 1}));
  EXPECT_EQ(Probe(ExampleOf("## The Gradient operator"), {{"x", Number(2)}}).Value(), Numbers{12});
}

}  // namespace
}  // namespace gradwire
