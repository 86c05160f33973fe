#include "tests/engine/onnx/harness.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <memory>

#include "engine/onnx/import.h"
#include "engine/onnx/operator.h"
#include "engine/onnx/operators/sequences.h"

namespace gradwire {

Engine& SharedEngine() {
  static const std::unique_ptr<Engine> engine = Engine::Create({.threads = 1}).value();
  return *engine;
}

std::vector<std::string> OperatorNames() {
  std::vector<std::string> names;
  for (const Operator& op : AllOperators()) {
    // No row of tensors can test these.
    if (!IsSequenceOperator(op)) names.push_back(QualifiedName(op.domain, op.name));
  }
  return names;
}

std::string ModelText(absl::string_view graph, int opset) {
  return absl::StrCat(R"(<ir_version: 8, opset_import: ["ai.gradwire" : 1, "ai.onnx.ml" : 3, )",
                      R"("ai.onnx.preview" : 1, "ai.onnx.preview.training" : 1, "" : )", opset,
                      "]>\n", graph);
}

absl::StatusOr<Model> ImportGraph(absl::string_view graph, int opset) {
  GW_ASSIGN_OR_RETURN(const Model model, ImportOnnxText(ModelText(graph, opset)));
  return InTrainingMode(model);
}

absl::StatusOr<Tensor> EvaluateGraph(absl::string_view graph,
                                     const std::vector<NamedTensor>& inputs) {
  GW_ASSIGN_OR_RETURN(const Model model, ImportGraph(graph));
  GW_ASSIGN_OR_RETURN(const auto outputs, SharedEngine().Evaluate(model, {.inputs = inputs}));
  return outputs.front().tensor;
}

Tensor MakeTensor(DType dtype, const Dims& shape, const std::vector<double>& elements) {
  Tensor tensor = Tensor::Zeros({dtype, shape}).value();
  EXPECT_EQ(std::ssize(elements), tensor.size());
  VisitDType(dtype, [&]<typename T>() {
    for (int64_t i = 0; i < std::min<int64_t>(tensor.size(), std::ssize(elements)); ++i) {
      tensor.mutable_values<T>()[i] = static_cast<T>(elements[i]);
    }
  });
  return tensor;
}

std::vector<double> Elements(const Tensor& tensor) {
  std::vector<double> elements(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) elements[i] = tensor.DoubleAt(i);
  return elements;
}

std::vector<double> Elements(const absl::StatusOr<Tensor>& result) {
  EXPECT_TRUE(result.ok()) << result.status();
  return result.ok() ? Elements(*result) : std::vector<double>();
}

void ExpectError(const absl::Status& status, absl::StatusCode code, absl::string_view message) {
  EXPECT_EQ(status.code(), code) << status;
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr(std::string(message)));
}

}  // namespace gradwire
