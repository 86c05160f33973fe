add_library(gradwire_engine_testing STATIC support.cc)
target_link_libraries(gradwire_engine_testing
  PUBLIC gradwire_cpu gradwire_kernels gradwire_onnx gradwire_train GTest::gmock)

gradwire_test(engine_test
  SOURCES
    autodiff_test.cc compile_test.cc cpu_test.cc engine_test.cc loop_test.cc program_test.cc
    tape_test.cc tensor_test.cc thread_pool_test.cc trainer_test.cc
  DEPS gradwire_engine_testing)

add_subdirectory(kernels)
add_subdirectory(onnx)
