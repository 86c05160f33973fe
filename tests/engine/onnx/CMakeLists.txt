find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

gradwire_test(onnx_test
  SOURCES binary_test.cc derivative_checks.cc docs_test.cc harness.cc operator_edges_test.cc operator_rows.cc
          operators_test.cc refusals_test.cc weights_test.cc
          control_test.cc functions_test.cc gradient_node_test.cc scan_test.cc sparse_test.cc
          unrolled_test.cc
  DEPS gradwire_onnx gradwire_runtime gradwire_train onnx)
target_compile_definitions(onnx_test PRIVATE MODELS_PAGE="${PROJECT_SOURCE_DIR}/docs/models.md")
