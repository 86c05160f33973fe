// Keeps docs/models.md and docs/operators.md true.
#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "absl/strings/str_join.h"
#include "engine/onnx/import.h"
#include "engine/onnx/operator.h"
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

// The operators that have each value of `field`, in order of its first use.
std::string Table(absl::string_view Operator::* field, bool operators_first) {
  std::vector<absl::string_view> order;
  std::map<absl::string_view, std::set<std::string>> groups;
  for (const Operator& op : AllOperators()) {
    if ((op.*field).empty()) continue;
    if (!groups.contains(op.*field)) order.push_back(op.*field);
    groups[op.*field].insert(QualifiedName(op.domain, op.name));
  }
  std::string rows = "|---|---|\n";
  for (const absl::string_view value : order) {
    std::string cells[] = {std::string(value), "`" + absl::StrJoin(groups[value], "` `") + "`"};
    if (operators_first) std::swap(cells[0], cells[1]);
    absl::StrAppend(&rows, "| ", cells[0], " | ", cells[1], " |\n");
  }
  return rows;
}

std::string WithTable(std::string page, const std::string& header, const std::string& rows) {
  const size_t start = page.find(header) + header.size();
  return page.replace(start, page.find("\n\n", start) + 1 - start, rows);
}

// With GRADWIRE_WRITE_DOCS set, it rewrites them.
TEST(OperatorsPageTest, HasTheTablesThatTheCodeGives) {
  std::ostringstream page;
  page << std::ifstream(DOCS "/operators.md").rdbuf();
  const std::string expected =
      WithTable(WithTable(page.str(), "| Family | Operators |\n", Table(&Operator::family, false)),
                "| Operator | Note |\n", Table(&Operator::note, true));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets the environment.
  if (std::getenv("GRADWIRE_WRITE_DOCS") != nullptr) {
    std::ofstream(DOCS "/operators.md") << expected;
    return;
  }
  EXPECT_EQ(page.str(), expected) << "run this test with GRADWIRE_WRITE_DOCS=1";
}

}  // namespace
}  // namespace gradwire
