find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

gradwire_test(onnx_test
  SOURCES binary_test.cc docs_test.cc harness.cc operator_edges_test.cc operator_rows.cc
          operators_test.cc refusals_test.cc weights_test.cc
  DEPS gradwire_onnx gradwire_runtime onnx)
target_compile_definitions(onnx_test PRIVATE MODELS_PAGE="${PROJECT_SOURCE_DIR}/docs/models.md")
