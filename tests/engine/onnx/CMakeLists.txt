find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

gradwire_test(onnx_test FOLDERS rows DEPS gradwire_onnx gradwire_runtime gradwire_train onnx)
set_property(SOURCE docs_test.cc PROPERTY COMPILE_DEFINITIONS DOCS="${PROJECT_SOURCE_DIR}/docs")
