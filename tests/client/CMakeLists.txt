find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

# One test to ctest, so that all its cases share one server.
add_executable(client_test builder_test.cc client_test.cc files_test.cc ops_test.cc support.cc)
target_include_directories(client_test PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(client_test PRIVATE gradwire::client onnx GTest::gmock GTest::gtest_main)
target_compile_options(client_test PRIVATE -O0)
target_compile_definitions(client_test PRIVATE
  SERVER_BINARY="$<TARGET_FILE:gradwire-server>" NEWTON_BINARY="$<TARGET_FILE:gradwire-newton>"
  SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_test(NAME client_test COMMAND client_test)
