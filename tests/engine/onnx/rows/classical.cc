#include "tests/engine/onnx/rows/rows.h"

namespace gradwire {
namespace {

Literal Singles(const Dims& shape, const Numbers& elements) {
  return {DType::kFloat32, shape, elements};
}
Literal Bool(bool value) { return {DType::kBool, {}, {value ? 1.0 : 0.0}}; }

}  // namespace

std::vector<OperatorRow> ClassicalRows() {
  const Literal x = Floats({2, 2}, {1, -2, 3, 4});
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor(a, b)",
       {Counting({2, 3}), Ints({2, 1}, {2, 0})},
       {Floats({2, 2}, {3, 1, 6, 4})}},
      {"ai.onnx.ml.ArrayFeatureExtractor(a, b)", {Counting({3}), Ints({1})}, {Floats({1, 1}, {2})}},
      {"ai.onnx.ml.Binarizer<threshold = 2.0>(a)", {x}, {Floats({2, 2}, {0, 0, 1, 1})}},
      {"ai.onnx.ml.Binarizer<threshold = -0.5>(a)", {Ints({-1, 0})}, {Ints({0, 1})}},
      {"ai.onnx.ml.FeatureVectorizer<inputdimensions = [1, 3]>(a, a)",
       {x},
       {Singles({2, 4}, {1, 1, -2, 0, 3, 3, 4, 0})}},
      {"ai.onnx.ml.Imputer<imputed_value_floats = [7.0, 8.0], replaced_value_float = 4.0>(a)",
       {x},
       {Floats({2, 2}, {1, -2, 3, 8})},
       21,
       {1, 1, 1, 0}},
      {"ai.onnx.ml.Imputer<imputed_value_int64s = [5]>(a)", {Ints({0, 1})}, {Ints({5, 1})}},
      {"ai.onnx.ml.LinearClassifier<coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.5], "
       "classlabels_ints = [7, 9]>(a)",
       {x},
       {Ints({7, 9}), Singles({2, 2}, {1, -1.5, 3, 4.5})}},
      {R"(ai.onnx.ml.LinearClassifier<coefficients = [1.0, 1.0], classlabels_ints = [7, 9],
                                      post_transform = "LOGISTIC">(a))",
       {x},
       {Ints({7, 9}), Singles({2, 2}, {0.7310585786, 0.2689414214, 0.0009110512, 0.9990889488})}},
      {"ai.onnx.ml.LinearRegressor<coefficients = [1.0, 2.0, 0.0, 1.0], intercepts = [1.0, 0.0], "
       "targets = 2>(a)",
       {x},
       {Singles({2, 2}, {-2, -2, 12, 4})}},
      {"ai.onnx.ml.Normalizer(a)", {x}, {Singles({2, 2}, {1, -2, 0.75, 1})}},
      {R"(ai.onnx.ml.Normalizer<norm = "L1">(a))",
       {Floats({1, -3})},
       {Singles({2}, {0.25, -0.75})}},
      {R"(ai.onnx.ml.Normalizer<norm = "L2">(a))",
       {Floats({2, 2}, {0, 0, -3, 4})},
       {Singles({2, 2}, {0, 0, -0.6, 0.8})}},
      {"ai.onnx.ml.Scaler<offset = [1.0, 2.0], scale = [0.5]>(a)",
       {x},
       {Singles({2, 2}, {0, -2, 1, 1})}},
      {"ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(a)", {x}, {Singles({2, 2}, x.elements)}},
      {"Optional(a)", {x}, {x}},
      {"OptionalGetElement(a)", {x}, {x}},
      {"OptionalHasElement(a)", {x}, {Bool(true)}},
      {"OptionalHasElement()", {}, {Bool(false)}},
  };
}

}  // namespace gradwire
