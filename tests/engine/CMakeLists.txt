gradwire_test(engine_test DEPS gradwire_cpu gradwire_kernels gradwire_onnx gradwire_train)

add_subdirectory(kernels)
add_subdirectory(onnx)
