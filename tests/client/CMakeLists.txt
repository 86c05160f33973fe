find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

# One test to ctest, so that all its cases share one server.
gradwire_test_program(client_test DEPS gradwire::client onnx)
target_include_directories(client_test PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(client_test PRIVATE
  SERVER_BINARY="$<TARGET_FILE:gradwire-server>" NEWTON_BINARY="$<TARGET_FILE:gradwire-newton>"
  SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_test(NAME client_test COMMAND client_test)
